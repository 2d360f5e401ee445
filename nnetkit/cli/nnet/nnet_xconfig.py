from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, fields

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, UsageError, located
from nnetkit.base.options import option, split_flag
from nnetkit.base.stock import own_or_stock
from nnetkit.cli.tool import Tool
from nnetkit.compiler.context import network_context
from nnetkit.io.files import input_name, open_output
from nnetkit.io.text import encode_text, read_text
from nnetkit.nnet.from_xconfig import apply_expansion, readable_dims
from nnetkit.nnet.loading import load_model, save_model
from nnetkit.nnet.model_file import StoredModel
from nnetkit.nnet.network import Nnet, NodeKind
from nnetkit.nnet.validation import warn_of_orphans
from nnetkit.xconfig.expand import Expansion, expand_xconfig
from nnetkit.xconfig.layer import Config


@dataclass
class Options:
    xconfig_file: str = option("", "The xconfig, in place of the first argument")
    config_dir: str = option("", "The folder to write, in place of the last argument")
    existing_model: str = option("", "A model whose nodes the layers can read")
    nnet_edits: str = option("", "Edits that give the network an 'output', for finding its context")


def _xconfig(arguments: list[str], options: Options) -> None:
    """Expand an xconfig into config files, as Kaldi's xconfig_to_configs.py does.

    The folder gets final.config (the network), ref.config and ref.raw (the same with random
    fixed transforms), init.config and init.raw (the input of such a transform), and vars (the
    context). Its four options may also be written with a space in place of '='.
    """
    rxfilename, folder = _paths(arguments, options)
    rxfilename = own_or_stock(rxfilename)
    text, source = read_text(rxfilename, keep_bytes=True), input_name(rxfilename)
    base = load_model(options.existing_model).nnet if options.existing_model else Nnet()
    expansion = expand_xconfig(text, source, readable_dims(base))
    networks = {"ref": _build(base, expansion, Config.REF, source)}
    warn_of_orphans(networks["ref"])
    if expansion.init:
        networks["init"] = _build_init(base, expansion, source)

    _prepare_folder(folder)
    for path, contents in expansion.files.items():
        _write(path, contents)
    for name, contents in _texts(text, expansion).items():
        _write(os.path.join(folder, name), contents)
    for name, nnet in networks.items():
        save_model(StoredModel(nnet), os.path.join(folder, f"{name}.raw"), binary=True)
    with located(source):
        left, right = _context(networks, options.nnet_edits)
    _write(
        os.path.join(folder, "vars"), f"model_left_context={left}\nmodel_right_context={right}\n"
    )
    log.info(f"Expanded {len(expansion.layers)} layers into {folder}; context {left}, {right}")


def _paths(arguments: list[str], options: Options) -> list[str]:
    paths = [path for path in (options.xconfig_file, *arguments, options.config_dir) if path]
    if len(paths) != 2:
        raise UsageError(
            "give one xconfig and one folder, as arguments or with --xconfig-file and --config-dir"
        )
    return paths


def _build(base: Nnet, expansion: Expansion, config: Config, source: str) -> Nnet:
    nnet = Nnet(base.nodes, base.components, base.component_names)  # these lists get replaced
    apply_expansion(nnet, expansion, config, source)
    return nnet


def _build_init(base: Nnet, expansion: Expansion, source: str) -> Nnet:
    try:
        return _build(base, expansion, Config.INIT, source)
    except NnetkitError as error:
        raise NnetkitError(
            f"{error} (in init.config, which holds one fixed-affine-layer's input and only the "
            "layers that have include-in-init=true; if this transform is not to be estimated, "
            "set write-init-config=false)"
        ) from None


def _texts(text: str, expansion: Expansion) -> dict[str, str]:
    files = {
        "xconfig": ("The xconfig that this folder was made from.", text),
        "xconfig.expanded.1": ("Every option of each layer.", expansion.with_defaults(False)),
        "xconfig.expanded.2": ("Every option, and inputs in full.", expansion.with_defaults(True)),
        "final.config": ("The network.", expansion.final),
        "ref.config": ("The network, with random fixed transforms.", expansion.ref),
        "init.config": ("What the fixed transform is estimated from.", expansion.init),
    }
    return {
        name: f"# Written by nnet-xconfig. {about}\n\n{body}"
        for name, (about, body) in files.items()
        if body
    }


def _prepare_folder(folder: str) -> None:
    """Files that this run may not write must not survive from an earlier one."""
    try:
        os.makedirs(folder, exist_ok=True)
        for name in ("init.config", "init.raw", "vars"):
            if os.path.lexists(path := os.path.join(folder, name)):
                os.remove(path)
    except OSError as error:
        raise NnetkitError(f"cannot write the folder {folder}: {error.strerror}") from None


def _write(path: str, text: str) -> None:
    with open_output(path, allow_commands=False) as stream:
        stream.write(encode_text(text))


def _context(networks: dict[str, Nnet], edits: str) -> tuple[int, int]:
    nnet = networks["ref"]
    if edits:
        from nnetkit.nnet.edits import apply_edits

        apply_edits(nnet, edits.replace(";", "\n"), "--nnet-edits")
    for kind in (NodeKind.INPUT, NodeKind.OUTPUT):
        if kind.value not in (names := nnet.names_of(kind)):
            raise NnetkitError(
                f"the configs are written but not vars, which needs an {kind.value} named "
                f"'{kind.value}'; pass --nnet-edits='rename-node old-name={names[-1]} "
                f"new-name={kind.value}' if that node stands for it"
            )
    context = network_context(nnet)
    if "init" in networks and "input" in networks["init"].names_of(NodeKind.INPUT):
        needed = network_context(networks["init"])
        if needed[0] > context[0] or needed[1] > context[1]:
            raise NnetkitError(
                f"init.config needs the context {needed}, more than the network's {context}; "
                "give the fixed-affine-layer a delay equal to the output-delay"
            )
    return context


class _ScriptTool(Tool):
    """Recipes call Kaldi's script with `--flag value`, which its programs do not accept."""

    def run(self, name: str, words: Sequence[str]) -> None:
        spaced = {(field.name.replace("_", "-"), None) for field in fields(Options)}
        joined: list[str] = []
        for word in words:
            wants_value = (
                joined and joined[-1].startswith("--") and split_flag(joined[-1]) in spaced
            )
            if wants_value and not word.startswith("--"):
                joined[-1] += f"={word}"
            else:
                joined.append(word)
        super().run(name, joined)


main = _ScriptTool(
    _xconfig,
    usage="<xconfig> <config-dir>",
    example="nnet-xconfig network.xconfig exp/tdnn/configs",
    arguments=(0, 2),
    options=[Options],
)
