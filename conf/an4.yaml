# CMU's AN4: spelled names, numbers and dates. recipes/an4/run.sh adds --lexicon and --lm.
task: chain
network: chain.xconfig
features:
  type: fbank
  config: chain_fbank.conf
chain:
  min-biphone-count: 40
  phone-lm-text: word-loop  # as flat as the language model that decodes
  phone-lm-order: 2
  skip-missing-words: true  # the language model has five words that the dictionary lacks
train:
  epochs: 60
  minibatch-frames: 3000
  join-frames: 360
  initial-rate: 0.004
  final-rate: 0.0007
  warmup: 0.02
  dropout-schedule: 0,0@0.1,0.25@0.5,0
  average-epochs: 15
  valid-share: 0
augment:
  stretch: 0.15
  trim: 0.03
  warp: 0.12
  gain: 8
  tilt: 6
  time-mask: 0.04
  frequency-mask: 0.2
