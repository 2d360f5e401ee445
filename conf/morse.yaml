# Morse code, letter by letter. recipes/quickstart/run.sh trains it.
network: morse.xconfig
units: characters
features:
  type: fbank
  config: morse_fbank.conf
train:
  epochs: 6
  minibatch-frames: 1600
  initial-rate: 0.014  # with a low rate, CTC takes many epochs to find its alignments
  final-rate: 0.004
  warmup: 0.05
augment:
  stretch: 0.05
