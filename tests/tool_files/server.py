"""nnet-serve, which ends by itself only with --check."""

COMMANDS = "nnet-serve --check --max-batch=1 .\n"
NEEDS = {"nnet-serve": ["websockets"]}
