# Morse code, letter by letter. recipes/quickstart/run.sh trains it.
network: morse.xconfig
units: characters
features:
  type: fbank
  config: morse_fbank.conf
train:
  epochs: 8
  minibatch-frames: 2400
  initial-rate: 0.004
  final-rate: 0.001
  warmup: 0.05
augment:
  stretch: 0.05
