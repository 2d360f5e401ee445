"""What a model is made of, before there is any data: nodes of nnet3 networks, and loops."""
