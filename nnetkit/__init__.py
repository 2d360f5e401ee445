"""Run Kaldi nnet3 models from Python."""

__version__ = "0.1.0"
