# Adapts a model of digits.yaml to a few recordings. Name the model with --init.model.
units: words
features:
  type: fbank
  config: digits_fbank40.conf
train:
  epochs: 25
  join-frames: 300
  minibatch-frames: 1200
  initial-rate: 0.001
  final-rate: 0.0002
  average-epochs: 5
  valid-share: 0
augment:
  stretch: 0.2
  trim: 0.15
  warp: 0.04
  gain: 6
  time-mask: 0.1
  frequency-mask: 0.15
