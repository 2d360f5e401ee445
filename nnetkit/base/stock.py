"""The networks, experiments and feature configs that are installed with the package.

In a checkout, nnetkit/conf is a link to the top-level conf/. A wheel has the files themselves.
"""

from __future__ import annotations

import os

from nnetkit.base import log

STOCK_FOLDER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "conf")


def stock_names() -> list[str]:
    return sorted(os.listdir(STOCK_FOLDER))


def stock_file(name: str) -> str | None:
    """The path of the stock file that is called `name`, with or without conf/ before it."""
    bare = name.removeprefix("conf/")
    return os.path.join(STOCK_FOLDER, bare) if bare in stock_names() else None


def own_or_stock(name: str, folder: str = "") -> str:
    """The user's file `name` in `folder`, or the stock file of that name if the user has none."""
    own = os.path.join(folder, name)
    if os.path.lexists(own) or not (stock := stock_file(name)):
        return own
    log.info(f"There is no {own}, so the stock file {stock} is used")
    return stock
