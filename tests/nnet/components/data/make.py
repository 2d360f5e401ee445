"""Makes the files here: KALDI_BIN=... python -m tests.nnet.components.data.make

One network holds every example. Kaldi trains it for a step, so that it has statistics.
"""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from nnetkit.io.holders import MATRIX
from nnetkit.io.tables import TableWriter
from tests.support.components import EXAMPLES, config_of, make

HERE = Path(__file__).resolve().parent
READ_AS = {
    "pooling": "Round(pooling, 3)",
    "extraction": "Round(extraction, 3)",
    "distribute": "ReplaceIndex(distribute, x, 2)",
}
FED_BY = {"pooling": "extraction", "pooling-counts": "extraction-mean"}
SCRIPT = f"""
nnet3-init network.config start.raw
nnet3-get-egs-dense-targets --num-targets=2 --left-context=6 --right-context=6 --num-frames=6 \\
    ark:{HERE}/features.ark ark:targets.ark ark:- | nnet3-merge-egs --minibatch-size=2 ark:- ark:egs
nnet3-train --use-gpu=no --write-cache={HERE}/training.cache start.raw ark:egs {HERE}/trained.raw
cd {HERE}
nnet3-copy trained.raw copied.raw
nnet3-info trained.raw | grep '^component name' > info.txt
nnet3-compute --use-gpu=no --frames-per-chunk=6 trained.raw ark:features.ark ark:output.ark
"""


def network():
    lines, width = ["input-node name=input dim=24"], 0
    for name, example in EXAMPLES.items():
        component, source = make(example), FED_BY.get(name, f"{name}.in")
        width += component.output_dim
        if name not in FED_BY:
            dim = component.input_dim
            lines.append(f"dim-range-node name={source} input-node=first dim-offset=0 dim={dim}")
        lines.append(f"component name={name} {config_of(example)}")
        lines.append(f"component-node name={name} component={name} input={source}")
    together = ", ".join(READ_AS.get(name, name) for name in EXAMPLES)
    return [
        *lines,
        "component name=first type=AffineComponent input-dim=24 output-dim=24",
        "component-node name=first component=first input=input",
        f"component name=last type=AffineComponent input-dim={width} output-dim=2",
        f"component-node name=last component=last input=Append({together})",
        "output-node name=output input=last objective=quadratic",
    ]


def main():
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "network.config").write_text("\n".join(network()) + "\n")
        for path, dim in ((HERE / "features.ark", 24), (f"{scratch}/targets.ark", 2)):
            with TableWriter(f"ark:{path}", MATRIX) as writer:
                writer.write("utterance", rng.standard_normal((12, dim), np.float32))
        env = {**os.environ, "PATH": os.environ["KALDI_BIN"] + os.pathsep + os.defpath}
        subprocess.run(["bash", "-ec", SCRIPT], cwd=scratch, env=env, check=True)


if __name__ == "__main__":
    main()
