# An attention model from filterbanks (digits_fbank.conf) to spoken digits, for nnet-seq-train.
# It is trained on single digits, which it joins into strings.
model:
  network: translate_digits.xconfig
  subsampling: 6
  encoder-units: 64
  embedding-dim: 64
  decoder-units: 128
train:
  epochs: 60
  batch-size: 16
  join: 7
  learning-rate: 0.003
  dropout: 0.1
augment:
  stretch: 0.2
  warp: 0.06
  gain: 8
  tilt: 4
  time-mask: 0.15
  frequency-mask: 0.2
