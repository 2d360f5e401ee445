# Spoken digits with LF-MMI. recipes/digits/run.sh --model chain adds its --lexicon.
task: chain
network: chain.xconfig
features:
  type: fbank
  config: digits_fbank40.conf
chain:
  min-biphone-count: 200
  phone-lm-order: 2
train:
  epochs: 15
  join-frames: 300
  minibatch-frames: 3600
  initial-rate: 0.004
  final-rate: 0.0004
  warmup: 0.03
  dropout-schedule: 0,0@0.1,0.25@0.5,0
  average-epochs: 4
  valid-share: 0
augment:
  stretch: 0.2
  trim: 0.15
  warp: 0.06
  gain: 8
  tilt: 4
  time-mask: 0.1
  frequency-mask: 0.15
