"""Files that claim too much are refused before it is allocated, and none of ours runs code."""

import pickle
import re
import struct
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.usefixtures("files")

DEEP = 50_000
NETWORK = "input-node name=input dim=3\n{}output-node name=output input={}\n"
LAYER = "input name=input dim=3\n{}\noutput-layer name=output dim=2\n"
COPY, INFO, INIT = "copy-feats ark:x ark:out", "nnet-info x", "nnet-init x out"
COMPUTE = "nnet-compute x scp:feats.scp ark:out"


def ints(*values):
    return b"".join(struct.pack("<Bi", 4, value) for value in values)


def nested(function, end=")"):
    return f"{function}(" * DEEP + "input" + end * DEEP


def model(descriptor="input", component=b""):
    nodes = NETWORK.format("", descriptor).encode()
    named = component and b"<ComponentName> a " + component
    return b"\0B<Nnet3> \n%s\n<NumComponents> %s%s</Nnet3> " % (nodes, ints(bool(named)), named)


def component(line):
    return NETWORK.format(f"component name=a type={line}\n", "input")


def compressed(form, rows, cols):
    return b"k \0B%s " % form + struct.pack("<ffii", 0, 1, rows, cols)


EXAMPLE = b"k \0B<Nnet3Eg> <NumIo> " + ints(1) + b"<NnetIo> input <I1V> "
ONE_ROW = EXAMPLE + ints(1) + b"\0"
COMPOSITE = b"<CompositeComponent> <MaxRowsProcess> %s<NumComponents> %s" % (ints(1), ints(1))
CASES = {
    "2^30 rows": (COPY, b"k \0BFM " + ints(2**30, 40), "limits"),
    "rows within the limit": (COPY, b"k \0BDM " + ints(2**29, 3), "cut short"),
    "compressed rows": (COPY, compressed(b"CM", 2**30, 1), "limits"),
    "compressed columns": (COPY, compressed(b"CM", 1, 2**29), "cut short"),
    "a vector": ("copy-vector ark:x ark:out", b"k \0BDV " + ints(2**30), "limits|cut short"),
    "integers": ("copy-int-vector ark:x ark:out", b"k \0B" + ints(2**30), "cut short"),
    "a posterior": ("copy-post ark:x ark:out", b"k \0B" + ints(2**30, 2**30), "cut short"),
    "a key": (COPY, "k" * 10**6 + " [ 1 ]\n", "4096"),
    "a script's key": ("copy-feats scp:x ark:out", "k" * 5000 + " a\n", "4096"),
    "indexes": ("nnet-copy-egs ark:x ark:out", EXAMPLE + ints(2**30), "cut short|limit"),
    "sparse rows": (
        "nnet-copy-egs ark:x ark:out",
        ONE_ROW + b"SM " + ints(2**30),
        "end of file|limit",
    ),
    "weights": (
        INFO,
        model(component=b"<FixedAffineComponent> <LinearParams> FM " + ints(2**30, 9)),
        "limits",
    ),
    "nested components": (INFO, model(component=COMPOSITE * DEEP), "[Cc]omposite"),
    "a model's descriptor": (INFO, model(nested("IfDefined")), "128"),
    "a config's descriptor": (INIT, NETWORK.format("", nested("Offset", ", 0)")), "128"),
    "an xconfig's descriptor": (
        INIT,
        LAYER.format(f"relu-layer name=a dim=2 input={nested('Sum')}"),
        "100",
    ),
    "a tree": (
        "nnet-am-init x x net.raw out",
        "ContextDependency 1 0 ToPdf " + "SE 0 [ 1 ] { " * DEEP,
        "400",
    ),
    "a dimension": (INIT, component("TanhComponent dim=1073741824"), "16777216"),
    "a tensor": (INIT, component("AffineComponent input-dim=99999 output-dim=99999"), "limit"),
    "a layer": (INIT, LAYER.format("lstm-layer name=a cell-dim=99999"), "limit"),
    "an offset": (COMPUTE, model("Offset(input, 1073741824)"), "100000"),
    "context": (COMPUTE, model("Offset(input, 50000)"), "10000 frames"),
    "a modulus": (COMPUTE, model("Append(Round(input, 997), Round(input, 991))"), "limit"),
}


@pytest.mark.parametrize("name", CASES)
def test_a_huge_claim_is_refused(error_of, memory_cap, name):
    line, data, cause = CASES[name]
    Path("x").write_bytes(data if isinstance(data, bytes) else data.encode())
    error = error_of(*line.split())
    assert re.search(cause, error) and re.search(r"\bx[,:]", error) and len(error) < 400, error


def test_a_model_or_program_cannot_name_a_command(error_of):
    line = b"component name=b type=FixedAffineComponent matrix='touch ran |'\ninput-node"
    for name, tool in (("net.raw", "nnet-info"), ("program", "nnet-check")):
        Path("x").write_bytes(Path(name).read_bytes().replace(b"input-node", line, 1))
        assert "cannot hold a component's config line" in error_of(tool, "x")
    assert not Path("ran").exists()


class Marker:
    def __reduce__(self):
        return open, ("ran", "w")


def test_a_pickle_is_never_loaded(tool, error_of, monkeypatch):
    monkeypatch.setenv("NNETKIT_CACHE", "plans")
    monkeypatch.setattr("nnetkit.runtime.planner._WORTH_STORING_S", 0)
    compute = ("nnet-compute", "net.raw", "scp:feats.scp", "ark,t:-")
    expected = tool(*compute).stdout
    plans = [path for path in Path("plans").rglob("*") if path.is_file()]
    for path in (Path("x"), *plans):
        path.write_bytes(pickle.dumps(Marker()))
    assert plans and tool(*compute).stdout == expected
    np.savez("x.npz", **{"a.affine.bias": np.array([Marker()])})
    for line in (
        "nnet-info x",
        "nnet-check x",
        "nnet-compile --from-cache=x net.raw out",
        "nnet-copy --set-weights=x.npz net.raw out",
        "nnet-train --read-state=x net.raw ark:egs.ark out",
    ):
        assert re.search(r"\) x(\.npz)?[,: ]", error_of(*line.split())), line
    assert not Path("ran").exists()
