"""What the fuzzer mutates. Each kind writes files into the working folder and yields Samples."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np

import nnetkit
from nnetkit.base import indexes as ix
from nnetkit.compiler.compile import compile_computation
from nnetkit.compiler.looped import stream_layout
from nnetkit.compiler.requests import chunk_request
from nnetkit.computation.options import OptimizeOptions
from nnetkit.computation.program import Program, write_program, write_program_as_cache
from nnetkit.fst.acceptor import Acceptor
from nnetkit.io import holders
from nnetkit.io.audio import WAVE, Wave
from nnetkit.io.compressed import compress
from nnetkit.io.htk_sphinx import SPHINX, htk_holder
from nnetkit.io.tables import TableReader, TableWriter
from nnetkit.nnet.loading import load_model, save_model
from nnetkit.nnet.model_file import StoredModel
from nnetkit.optimize.pipeline import optimize
from nnetkit.recipe.acoustic.settings import AcousticExperiment, read_experiment
from nnetkit.runtime.streaming.compiling import compile_looped
from nnetkit.train.egs.example import Example, Supervision, timed_io
from nnetkit.train.egs.formats import CHAIN_EXAMPLE, EXAMPLE
from nnetkit.train.objectives.chain import ChainObjective, ChainOptions
from nnetkit.train.objectives.frames import FrameObjective
from nnetkit.train.objectives.graph_sums import Denominator
from nnetkit.train.trainer import Trainer
from nnetkit.train.updates.state import load_state, save_state
from nnetkit.xconfig.layers.table import LAYER_TYPES
from tests.nnet.test_model_files import CONFIG, TOPOLOGY, TREE
from tests.robustness import uses
from tests.robustness.mutations import Sample
from tests.support.components import EXAMPLES, config_of, make
from tests.support.networks import frames, nnet_from_config
from tests.support.tones import EXPERIMENT
from tests.tool_files import collected

TESTS = Path(__file__).parent.parent
GRID = np.arange(39, dtype="f4").reshape(3, 13)
DESCRIPTORS = """input-node name=input dim=2
dim-range-node name=half input-node=input dim-offset=1 dim=1
output-node name=output input={}
"""
RECURRENT = """input-node name=input dim=2
component name=a type=AffineComponent input-dim=4 output-dim=2
component-node name=a component=a input=Append(Offset(input, 1), IfDefined(Offset(a, -1)))
output-node name=output input=a
"""


def _both_forms(write, use):
    for binary in (True, False):
        write("made", binary)
        yield Sample(Path("made").read_bytes(), use)


def _write_table(holder, values, name, binary):
    with TableWriter(f"ark,scp,{'b' if binary else 't'}:{name},{name}.scp", holder) as writer:
        for number, value in enumerate(values):
            writer.write(f"k{number}", value)


def tables():
    matrices = [GRID, GRID.astype("f8"), *(compress(GRID.T, method) for method in (2, 3, 5))]
    for holder, values in [
        (holders.MATRIX, matrices),
        (holders.VECTOR, GRID),
        (holders.INT_VECTOR, GRID.astype(int)),
        (holders.POSTERIOR, [[[(1, 0.5), (2, 0.5)], []]] * 2),
        (holders.TOKEN_VECTOR, [["één", "b"], []]),
    ]:
        use = partial(uses.read_table, "ark", holder)
        yield from _both_forms(partial(_write_table, holder, values), use)
    for holder, value in [(WAVE, Wave(GRID[:2], 8000)), (htk_holder(), GRID), (SPHINX, GRID)]:
        _write_table(holder, [value] * 2, "made", True)
        yield Sample(Path("made").read_bytes(), partial(uses.read_table, "ark", holder))
    _write_table(holders.MATRIX, matrices, "a.ark", True)
    script = Path("a.ark.scp").read_bytes().replace(b"\n", b"[0:1,1:2]\n")
    yield Sample(script, partial(uses.read_table, "scp", holders.MATRIX))
    yield Sample(b"a rec 0.5 1.25\nb rec 0 -1 1\n", uses.read_all_segments)


def _config_texts():
    """One network for each component, and for each function of a descriptor."""
    for example in EXAMPLES.values():
        yield (
            f"input-node name=input dim={max(make(example).input_dim, 1)}\n"
            f"component name=a {config_of(example)}\n"
            "component-node name=a component=a input=input\noutput-node name=output input=a\n"
        )
    yield RECURRENT
    for descriptor in (
        "Append(Offset(input, -1, 0), half, Const(0.5, 2))",
        "Sum(Scale(0.5, input), Failover(Offset(input, 2), input))",
        "Append(Round(input, 3), Switch(half, Offset(half, 1)))",
        "Append(input, IfDefined(ReplaceIndex(half, t, 0)))",
    ):
        yield from [DESCRIPTORS.format(descriptor)] * 3


def configs():
    return (Sample(text.encode(), uses.run_network) for text in _config_texts())


def models():
    for text in _config_texts():
        yield from _both_forms(
            partial(save_model, StoredModel(nnet_from_config(text))), uses.run_network
        )
    for name, text in (("config", CONFIG), ("topo", TOPOLOGY), ("tree", TREE)):
        Path(name).write_text(text)
    uses.run_tool("nnet-init", "config", "0.raw")
    uses.run_tool("nnet-am-init", "tree", "topo", "0.raw", "0.mdl")
    yield from [*_both_forms(partial(save_model, load_model("0.mdl")), uses.run_network)] * 8
    for text, parts in ((TREE, ("{}", "topo")), (TOPOLOGY, ("tree", "{}"))):
        use = partial(uses.run_tool_on, ["nnet-am-init", *parts, "0.raw", "/dev/null"])
        yield from [Sample(text.encode(), use)] * 4


def xconfigs():
    """Each type of layer by itself, and with each of its options."""
    for line in (TESTS / "xconfig/data/layers.xconfig").read_text().splitlines()[3:-2]:
        for option in ["", *LAYER_TYPES[line.split()[0]].options]:
            more = f" {option}=1" if option and f" {option}=" not in line else ""
            text = f"input name=input dim=24\n{line}{more}\noutput-layer name=output dim=2\n"
            yield Sample(text.encode(), uses.run_network)


def _small_programs():
    for name in ("tdnn", "conv", "attention", "extraction", "general-dropout", "batch-norm", ""):
        example = f" {config_of(EXAMPLES[name])}\n" if name else RECURRENT
        model = StoredModel(
            nnet_from_config(next(text for text in _config_texts() if example in text))
        )
        request = chunk_request(
            model.nnet, 2, 1 + (name == "tdnn"), training=True, input_derivs=True
        )
        program = Program(model, request, compile_computation(model.nnet, request))
        yield program
        program.options = OptimizeOptions()
        program.passes = optimize(model.nnet, program.computation, program.options)[:1]
        yield program


def programs():
    for program in _small_programs():
        binary, text = _both_forms(partial(write_program, program), uses.run_program)
        yield from [binary] * 5 + [text]  # text is slow to read
    for text in (RECURRENT, CONFIG):
        model = StoredModel(nnet_from_config(text))
        looped = compile_looped(model, stream_layout(model.nnet, 2, 1, 0), 1)
        binary, text = _both_forms(partial(write_program, looped), uses.run_program)
        yield from [binary] * 10 + [text] * 2


def caches():
    for program in _small_programs():
        use = partial(uses.run_cache, program.model)
        yield from _both_forms(partial(write_program_as_cache, program), use)
    data = TESTS / "computation/data"
    use = partial(uses.run_cache, load_model(str(data / "model.raw")))
    yield Sample((data / "default.cache").read_bytes(), use)


def examples():
    nnet = nnet_from_config(CONFIG)
    _, labelled = next(iter(TableReader(f"ark:{TESTS}/computation/data/egs.ark", EXAMPLE)))
    features = timed_io("input", -2, frames(5, dim=2))
    compressed = features._replace(values=compress(features.values, 2))
    dense = Example((compressed, timed_io("output", 0, frames(2, dim=5))))
    for example, network in (
        (labelled, nnet_from_config(RECURRENT.replace(", 1)", ", -1)"))),
        (dense, nnet),
    ):
        use = uses.Training(EXAMPLE, network, FrameObjective(network))
        yield from _both_forms(partial(_write_table, EXAMPLE, [example]), use)
    loops = Acceptor.from_arcs(0, [0], [0] * 5, [0] * 5, range(1, 6), [1.6] * 5)
    path = Acceptor.from_arcs(0, [np.inf, np.inf, 0], [0, 0, 1], [1, 1, 2], [1, 2, 5], [0, 1, 0])
    objective = ChainObjective(nnet, Denominator(loops), ChainOptions())
    for end_to_end in (False, True):
        weights = np.ones(2, "f4")
        part = Supervision("output", ix.grid(range(2)), 1, 1, 2, 5, end_to_end, (path,), weights)
        write = partial(_write_table, CHAIN_EXAMPLE, [Example((features,), (part,))])
        yield from _both_forms(write, uses.Training(CHAIN_EXAMPLE, nnet, objective))


def training_states():
    config = CONFIG.replace("=Affine", "=NaturalGradientAffine")
    ios = timed_io("input", -2, frames(7, dim=2)), timed_io("output", 0, frames(4, dim=5))

    def step(path):
        nnet = nnet_from_config(config)
        trainer = Trainer(nnet, FrameObjective(nnet))
        if path:
            trainer.restore(load_state(path))
        trainer.step(Example(ios), "key")
        return trainer

    save_state(step("").state(), "made")
    yield Sample(Path("made").read_bytes(), step)


def streams():
    Path("fbank.conf").write_text("--num-mel-bins=8\n--sample-frequency=1000\n--dither=0\n")
    model = nnetkit.load(TESTS / "api/data/lstm.raw")
    for config, piece in ((None, frames(21)), ("fbank.conf", frames(30).ravel())):
        stream = model.stream(6, fbank_config=config)
        stream.feed(piece)
        yield Sample(stream.save(), partial(uses.resume_stream, stream, piece))


def ivectors():
    shutil.copytree(TESTS / "features/data/ivector", ".", dirs_exist_ok=True)
    for option, name in [
        ("diag_ubm", "final.dubm"),
        ("ivector_extractor", "final.ie"),
        ("lda_matrix", "final.mat"),
        ("global_cmvn_stats", "global.stats"),
        ("cmvn_config", "cmvn.conf"),
        ("splice_config", "splice.conf"),
    ]:
        yield Sample(Path(name).read_bytes(), partial(uses.extract_ivectors, option))


def experiments():
    for name in ("net.xconfig", "fbank.conf"):
        Path(name).touch()
    yield Sample(EXPERIMENT.encode(), lambda path: read_experiment(path, AcousticExperiment()))


KINDS = {
    make.__name__: make
    for make in (
        *(tables, models, configs, xconfigs, programs, examples),
        *(caches, training_states, streams, ivectors, experiments),
        *(kind for kinds in collected("FUZZ_KINDS") for kind in kinds),
    )
}
