"""Finds tools by name: `copy-feats` is the module `copy_feats` in one of the groups."""

from __future__ import annotations

import os

GROUPS = {
    "nnet": "Networks",
    "train": "Training",
    "features": "Audio, features and scoring",
    "tables": "Tables",
}


def tool_modules() -> dict[str, str]:
    """Every tool's name, with the module that holds it."""
    here = os.path.dirname(__file__)
    return {
        file[:-3].replace("_", "-"): f"nnetkit.cli.{group}.{file[:-3]}"
        for group in GROUPS
        for file in sorted(os.listdir(os.path.join(here, group)))
        if file.endswith(".py") and not file.startswith("_")
    }
