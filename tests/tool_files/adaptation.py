"""A chain model and a data folder for nnet-adapt."""

from pathlib import Path

from tests.support import chain_toy

COMMANDS = "nnet-adapt --steps=1 tone-chain tone-calls out/adapted\n"


def fill():
    chain_toy.write_folder("tone-chain")
    chain_toy.write_data("tone-calls", count=2)


def furnish():
    chain_toy.write_folder("CHAIN_DIR")
    chain_toy.write_data(Path("data/calls"), count=2)
