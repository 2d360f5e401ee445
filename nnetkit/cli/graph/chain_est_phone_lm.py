from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError
from nnetkit.base.options import ignored_option
from nnetkit.cli.tables._entries import Tally
from nnetkit.cli.tool import tool
from nnetkit.fst.acceptor_file import save_acceptor
from nnetkit.io.holders import INT_VECTOR
from nnetkit.io.tables import TableReader
from nnetkit.lm.phone_lm import PhoneLmOptions, estimate_phone_lm


@dataclass
class Options(PhoneLmOptions):
    binary: bool = ignored_option(True, "an FST file is always binary")


@tool(
    usage="<phones-rspecifier> <phone-lm-out>",
    example="chain-est-phone-lm --num-extra-lm-states=2000 ark:phones.int phone_lm.fst",
    arguments=2,
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Estimate the phone language model that a chain denominator is made from.

    The phone sequences come from chain-text-to-phones, or from ali-to-phones. The model is an
    acceptor without epsilons, and allows only the n-grams that it has seen.
    """
    model = estimate_phone_lm(_sequences(arguments[0]), options)
    save_acceptor(model, arguments[1])
    log.info(f"The model has {model.num_states} states and {len(model.labels)} arcs.")


def _sequences(rspecifier: str) -> Iterator[list[int]]:
    with TableReader(rspecifier, INT_VECTOR) as table:
        tally = Tally(table)
        for key, phones in table:
            with tally.entry(key):
                if phones.min(initial=1) < 1:
                    raise NnetkitError(f"phones are numbered from 1, but it has {phones.min()}")
            yield phones.tolist()
        tally.finish()
