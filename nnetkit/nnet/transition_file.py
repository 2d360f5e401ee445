"""Reads only the head of an acoustic model, for tools that would load a network's code in vain."""

from __future__ import annotations

from nnetkit.base.errors import NnetkitError
from nnetkit.hmm.transitions import TransitionModel
from nnetkit.io.tokens import read_object
from nnetkit.nnet.wrong_files import explaining_damage, not_a_model, starts_as_model


def load_transitions(rxfilename: str) -> TransitionModel:
    """The transition model at the head of any of Kaldi's acoustic models."""
    with read_object(rxfilename) as reader:
        if reader.peek_token() == "<Nnet3>":
            raise NnetkitError(
                f"{reader.source}: this is a raw network, without a transition model; give a .mdl"
            )
        if not starts_as_model(reader):
            raise not_a_model(reader)
        with explaining_damage(reader):
            return TransitionModel.read(reader)
