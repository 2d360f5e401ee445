"""Fine-tunes a chain model on a little transcribed audio, so that its old graph still fits."""
