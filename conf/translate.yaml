# German to English on Multi30k, for nnet-seq-train. Its --help lists all settings.
model:
  source-subwords: 5000
  target-subwords: 3072
  embedding-dim: 256
  encoder-units: 128
  decoder-units: 256
train:
  epochs: 9
  batch-size: 96
  learning-rate: 0.003
  warmup: 0.0533
  decay: 0.55
  weight-decay: 0.05
  dropout: 0.25
  label-smoothing: 0.1
  threads: 2
