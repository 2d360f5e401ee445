"""What the tasks share that train an nnet3 acoustic model on a Kaldi data folder."""
