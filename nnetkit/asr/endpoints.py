"""Kaldi's rules for when an utterance has ended, and for how silence counts in i-vectors."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

from nnetkit.base.errors import UsageError, quoted
from nnetkit.base.options import option, option_group


@dataclass
class EndpointRule:
    """It holds when all of its conditions do."""

    must_contain_nonsilence: bool = option(True, "The best path has more than silence")
    min_trailing_silence: float = option(1.0, "Seconds of silence at the end of the best path")
    max_relative_cost: float = option(math.inf, "Most that ending the sentence there may cost")
    min_utterance_length: float = option(0.0, "Seconds since the last endpoint")

    def holds(self, length: float, trailing_silence: float, relative_cost: float) -> bool:
        return (
            (length > trailing_silence or not self.must_contain_nonsilence)
            and trailing_silence >= self.min_trailing_silence
            and relative_cost <= self.max_relative_cost
            and length >= self.min_utterance_length
        )


@dataclass
class EndpointOptions:
    """An utterance ends when any rule holds."""

    silence_phones: str = option("", "Their numbers, as in 1:2:3; by default the graph's own")
    rule1: EndpointRule = option_group(
        EndpointRule, prefix="rule1", must_contain_nonsilence=False, min_trailing_silence=5.0
    )
    rule2: EndpointRule = option_group(
        EndpointRule, prefix="rule2", min_trailing_silence=0.5, max_relative_cost=2.0
    )
    rule3: EndpointRule = option_group(EndpointRule, prefix="rule3", max_relative_cost=8.0)
    rule4: EndpointRule = option_group(EndpointRule, prefix="rule4", min_trailing_silence=2.0)
    rule5: EndpointRule = option_group(
        EndpointRule,
        prefix="rule5",
        must_contain_nonsilence=False,
        min_trailing_silence=0.0,
        min_utterance_length=20.0,
    )

    def detected(self, length: float, trailing_silence: float, relative_cost: float) -> bool:
        rules = (self.rule1, self.rule2, self.rule3, self.rule4, self.rule5)
        return any(rule.holds(length, trailing_silence, relative_cost) for rule in rules)


@dataclass
class SilenceWeightingOptions:
    silence_weight: float = option(1.0, "What a frame of silence counts for in the i-vector")
    silence_phones: str = option("", "Their numbers, as in 1:2:3; by default the endpoints'")
    max_state_duration: float = option(
        -1.0, "If positive, so many frames in one HMM state count as silence too"
    )


def parse_phones(text: str) -> list[int]:
    if text and not re.fullmatch(r"[0-9]{1,9}([:,][0-9]{1,9})*", text):
        raise UsageError(f"bad silence phones {quoted(text)}: expected numbers, as in 1:2:3")
    return [int(phone) for phone in re.findall("[0-9]+", text)]
