"""Misuse of the decoders raises the built-in types that Paddle's users catch."""

from nnetkit.base.errors import NnetkitError


class SequenceError(NnetkitError, ValueError):
    """A wrong value, or a call in the wrong place."""


class OrderError(SequenceError, RuntimeError):
    """A call that must follow `step_input`."""


class VariableTypeError(SequenceError, TypeError):
    """Something else was given where a variable belongs."""


class ArrayIndexError(SequenceError, IndexError):
    """A tensor array has no such slot."""
