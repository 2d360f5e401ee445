"""Looks into the folder of a training run, and changes its data."""

import json

from nnetkit.io.holders import MATRIX
from nnetkit.io.tables import TableReader, TableWriter


def metrics(exp):
    """Without the times, which differ from run to run."""
    lines = map(json.loads, (exp / "metrics.jsonl").read_text().splitlines())
    return [{name: v for name, v in line.items() if "seconds" not in name} for line in lines]


def result(exp):
    return (exp / "final.raw").read_bytes(), metrics(exp)


def change_features(task, change):
    with TableReader(f"scp:{task}/data/feats.scp", MATRIX) as reader:
        entries = [(key, change(key, values.copy())) for key, values in reader]
    with TableWriter(f"ark,scp:{task}/changed.ark,{task}/data/feats.scp", MATRIX) as writer:
        for entry in entries:
            writer.write(*entry)
