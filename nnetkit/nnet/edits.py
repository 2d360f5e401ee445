"""The directives of `--edits` and `--edits-config`."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, located, quoted, suggestion
from nnetkit.nnet import surgery, svd
from nnetkit.nnet.components.affine import AffineComponent, FixedAffineComponent
from nnetkit.nnet.components.updatable import UpdatableComponent
from nnetkit.nnet.config import numbered_lines
from nnetkit.nnet.config_line import REQUIRED, ConfigLine
from nnetkit.nnet.network import Nnet, NodeKind
from nnetkit.nnet.validation import check_has_input_and_output


def apply_edits(nnet: Nnet, text: str, source: str = "edits") -> None:
    """Apply one directive for each line, in order."""
    for place, content in numbered_lines(text, source):
        with located(place):
            line = ConfigLine(content)
            if line.first_token not in DIRECTIVES:
                word = content.split()[0]
                hint = suggestion(word, DIRECTIVES) or f"; expected one of {', '.join(DIRECTIVES)}"
                raise NnetkitError(f"unknown edit directive {quoted(word)}{hint}")
            outcome = DIRECTIVES[line.first_token](nnet, line)
            line.check_all_used()
            check_has_input_and_output(nnet)
        log.info(f"{line.first_token}: {outcome}")


def matches(name: str, pattern: str) -> bool:
    """`*` stands for any text, and is the only wildcard."""
    if "*" not in pattern:
        return name == pattern
    head, *middle, tail = pattern.split("*")
    start, end = len(head), len(name) - len(tail)
    if start > end or not (name.startswith(head) and name.endswith(tail)):
        return False
    for piece in middle:
        found = name.find(piece, start, end)
        if found < 0:
            return False
        start = found + len(piece)
    return True


def set_learning_rate(nnet: Nnet, rate: float) -> None:
    """Each component multiplies the rate by its own factor."""
    for component in _updatable(nnet, range(len(nnet.components))):
        component.set_learning_rate(rate)


def _named(nnet: Nnet, line: ConfigLine, default: str = "*") -> list[int]:
    pattern, names = line.string("name", default), nnet.component_names
    chosen = [index for index, name in enumerate(names) if matches(name, pattern)]
    if not chosen:
        log.warn(f"no component's name matches {quoted(pattern)}{suggestion(pattern, names)}")
    return chosen


def _updatable(nnet: Nnet, chosen: Iterable[int]) -> list[UpdatableComponent]:
    components = (nnet.components[index] for index in chosen)
    return [each for each in components if isinstance(each, UpdatableComponent)]


def _convert_to_fixed_affine(nnet: Nnet, line: ConfigLine) -> str:
    count = 0
    for index in _named(nnet, line):
        if isinstance(affine := nnet.components[index], AffineComponent):
            nnet.components[index] = FixedAffineComponent(affine.weights, affine.bias)
            count += 1
    return f"converted {count} components"


def _remove_orphan_nodes(nnet: Nnet, line: ConfigLine) -> str:
    count = surgery.remove_orphan_nodes(nnet, line.bool("remove-orphan-inputs", False))
    return f"removed {count} nodes"


def _remove_orphan_components(nnet: Nnet, line: ConfigLine) -> str:
    return f"removed {surgery.remove_orphan_components(nnet)} components"


def _remove_orphans(nnet: Nnet, line: ConfigLine) -> str:
    return f"{_remove_orphan_nodes(nnet, line)}, {_remove_orphan_components(nnet, line)}"


def _set_learning_rate(nnet: Nnet, line: ConfigLine) -> str:
    components, rate = _updatable(nnet, _named(nnet, line)), line.float("learning-rate", low=0)
    for component in components:
        component.set_learning_rate(rate)
    return f"changed {len(components)} components"


def _set_learning_rate_factor(nnet: Nnet, line: ConfigLine) -> str:
    components = _updatable(nnet, _named(nnet, line))
    factor = line.float("learning-rate-factor", low=0)
    for component in components:
        component.learning_rate_factor = factor
    return f"changed {len(components)} components"


def _rename_node(nnet: Nnet, line: ConfigLine) -> str:
    old_name, new_name = line.string("old-name"), line.string("new-name")
    surgery.rename_node(nnet, old_name, new_name)
    return f"{old_name} is now {new_name}"


def _remove_output_nodes(nnet: Nnet, line: ConfigLine) -> str:
    pattern, outputs = line.string("name"), nnet.names_of(NodeKind.OUTPUT)
    chosen = [nnet.node_index(name) for name in outputs if matches(name, pattern)]
    if not chosen:
        log.warn(f"no output's name matches {quoted(pattern)}{suggestion(pattern, outputs)}")
    if len(chosen) == len(outputs):
        raise NnetkitError(f"{quoted(pattern)} matches every output, and a network needs one")
    surgery.remove_nodes(nnet, chosen)
    return f"removed {len(chosen)} outputs"


def _set_dropout_proportion(nnet: Nnet, line: ConfigLine) -> str:
    chosen, proportion = _named(nnet, line), line.float("proportion", low=0, high=1)
    count = 0
    for index in chosen:
        if hasattr(component := nnet.components[index], "dropout_proportion"):
            component.dropout_proportion = proportion
            count += 1
    return f"changed {count} components"


def _apply_svd(nnet: Nnet, line: ConfigLine) -> str:
    chosen = _named(nnet, line, REQUIRED)
    bottleneck, energy = line.int("bottleneck-dim", -1), line.float("energy-threshold", -1, high=1)
    shrinkage = line.float("shrinkage-threshold", 1.0, low=0)
    line.check_all_used()
    if bottleneck <= 0 and energy <= 0:
        raise NnetkitError("give a positive bottleneck-dim, or an energy-threshold up to 1")
    return f"split {svd.factorize(nnet, chosen, bottleneck, energy, shrinkage)} components"


def _reduce_rank(nnet: Nnet, line: ConfigLine) -> str:
    chosen, rank = _named(nnet, line, REQUIRED), line.dim("rank")
    return f"changed {svd.reduce_rank(nnet, chosen, rank)} components"


DIRECTIVES: dict[str, Callable[[Nnet, ConfigLine], str]] = {
    "apply-svd": _apply_svd,
    "convert-to-fixed-affine": _convert_to_fixed_affine,
    "reduce-rank": _reduce_rank,
    "remove-orphan-components": _remove_orphan_components,
    "remove-orphan-nodes": _remove_orphan_nodes,
    "remove-orphans": _remove_orphans,
    "remove-output-nodes": _remove_output_nodes,
    "rename-node": _rename_node,
    "set-dropout-proportion": _set_dropout_proportion,
    "set-learning-rate": _set_learning_rate,
    "set-learning-rate-factor": _set_learning_rate_factor,
}
