"""Seeded random networks with requests that they can compute."""

from dataclasses import dataclass

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.computation.request import ComputationRequest, IoSpecification
from nnetkit.nnet.config import apply_config
from nnetkit.nnet.network import Nnet


def network_of(config, seed=0):
    """A network whose parameters are all random, so that no layer hides those before it."""
    nnet, rng = Nnet(), np.random.default_rng(seed)
    apply_config(nnet, config, "config", rng)
    for component in nnet.components:
        for name in component.parameter_names:
            old = component.tensor(name)
            values = rng.standard_normal(old.shape) / np.sqrt(max(old.shape[-1], 2))
            component.set_tensor(name, values.astype(old.dtype))
    return nnet


@dataclass
class Term:
    """A descriptor, and how far in t from its own index it can need the inputs."""

    text: str
    dim: int
    reach: int = 0


class _Generator:
    def __init__(self, rng, smooth):
        self.rng, self.smooth = rng, smooth
        self.lines, self.nodes = [], []

    def pick(self, items):
        return items[self.rng.integers(len(items))]

    def chance(self, probability):
        return self.rng.random() < probability

    def node(self, dim=None):
        """Most often the newest, so that networks are deep. It is cut to `dim` if need be."""
        fitting = [each for each in self.nodes if dim is None or each.dim >= dim]
        node = fitting[-1] if self.chance(0.6) else self.pick(fitting)
        if dim is None or node.dim == dim:
            return node
        name, offset = f"range{len(self.lines)}", self.rng.integers(node.dim - dim + 1)
        self.lines.append(
            f"dim-range-node name={name} input-node={node.text} dim-offset={offset} dim={dim}"
        )
        return Term(name, dim, node.reach)

    def forwarding(self, dim=None, depth=0):
        kind = self.pick(["node"] * 4 + ["Offset"] * 4 + ["Round", "Switch", "ReplaceIndex", "x"])
        if kind == "node" or depth > 1:
            return self.node(dim)
        a = self.forwarding(dim, depth + 1)
        if kind == "Offset":
            t = self.pick([-2, -1, -1, 1, 1, 2])
            return Term(f"Offset({a.text}, {t})", a.dim, a.reach + abs(t))
        if kind == "Round":
            modulus = self.pick([2, 3])
            return Term(f"Round({a.text}, {modulus})", a.dim, a.reach + modulus - 1)
        if kind == "Switch":
            b = self.forwarding(a.dim, depth + 1)
            return Term(f"Switch({a.text}, {b.text})", a.dim, max(a.reach, b.reach))
        if kind == "x":
            return Term(f"Offset(ReplaceIndex({a.text}, x, 0), 0, 1)", a.dim, a.reach)
        return Term(f"ReplaceIndex({a.text}, x, 0)", a.dim, a.reach)

    def optional(self, dim):
        """Often too far away to be computable near the ends of the input."""
        return f"Offset({self.forwarding(dim).text}, {self.pick([-9, -4, -1, 3, 7])})"

    def summed(self, dim=None, depth=0):
        kind = self.pick(["plain"] * 7 + ["Sum", "Sum", "Scale", "Const", "IfDefined", "Failover"])
        if kind == "plain" or depth > 1:
            return self.forwarding(dim)
        a = self.summed(dim, depth + 1)
        if kind == "Sum":
            b = self.summed(a.dim, depth + 1)
            return Term(f"Sum({a.text}, {b.text})", a.dim, max(a.reach, b.reach))
        text = {
            "Scale": lambda: f"Scale({self.pick([-1, 0.5, 0.75, 2])}, {a.text})",
            "Const": lambda: f"Sum({a.text}, Const({self.pick([0.5, -1])}, {a.dim}))",
            "IfDefined": lambda: f"Sum({a.text}, IfDefined({self.optional(a.dim)}))",
            "Failover": lambda: f"Failover({self.optional(a.dim)}, {a.text})",
        }[kind]()
        return Term(text, a.dim, a.reach)

    def parts(self):
        if self.chance(0.3):
            node, times = self.node(), self.pick([(-1, 0, 1), (0, 1), (-1, 1), (-2, 0)])
            reach = node.reach + max(map(abs, times))
            return [Term(f"Offset({node.text}, {t})", node.dim, reach) for t in times]
        parts = [self.summed() for _ in range(self.pick([1, 1, 1, 2, 3]))]
        if self.chance(0.1):
            parts.append(Term("ReplaceIndex(ReplaceIndex(speaker, t, 0), x, 0)", 2))
        return parts + [Term("Const(1.5, 2)", 2)] * self.chance(0.05)

    def add(self, options, source, dim, reach=0, name=None):
        name = name or f"layer{len(self.lines)}"
        self.lines.append(f"component name={name} type={options}")
        self.lines.append(f"component-node name={name} component={name} input={source.text}")
        return Term(name, dim, source.reach + reach)

    def affine(self, source, dim):
        kind = self.pick(["Affine", "NaturalGradientAffine", "Linear"])
        return self.add(f"{kind}Component input-dim={source.dim} output-dim={dim}", source, dim)

    def elementwise(self, source, name=None, kinds=None):
        kinds = kinds or ["Tanh", "Sigmoid", "NoOp", "LogSoftmax", "Softmax", "PerElementScale"]
        kind = self.pick(kinds + ["RectifiedLinear"] * (0 if self.smooth else 3))
        return self.add(f"{kind}Component dim={source.dim}", source, source.dim, name=name)

    def recurrent(self, parts):
        state, dim = f"state{len(self.lines)}", self.pick([2, 3, 4])
        delay = self.pick([-1, -1, -2, -3, 1, 2])
        source = _appended([*parts, Term(f"IfDefined(Offset({state}, {delay}))", dim)])
        if self.chance(0.3):
            gates = _appended(
                [self.affine(source, 4 * dim), Term(f"IfDefined(Offset({state}, {delay}))", dim)]
            )
            cell = self.add(f"LstmNonlinearityComponent cell-dim={dim}", gates, 2 * dim)
            self.lines.append(
                f"dim-range-node name={state} input-node={cell.text} dim-offset=0 dim={dim}"
            )
            return cell
        if self.smooth or self.chance(0.6):
            return self.elementwise(self.affine(source, dim), state, ["Tanh", "Sigmoid"])
        squashed = self.elementwise(self.affine(source, dim), kinds=["Tanh"])
        truncation = f"BackpropTruncationComponent dim={dim} recurrence-interval={abs(delay)}"
        return self.add(truncation, squashed, dim, name=state)

    def layer(self):
        parts, dim = self.parts(), self.pick([2, 3, 4, 6])
        source = _appended(parts)
        kind = self.pick(["affine"] * 4 + ["recurrent"] * 2 + ["tdnn", "elementwise", "normalize"])
        if kind == "recurrent":
            return self.recurrent(parts)
        if kind == "elementwise":
            return self.elementwise(source)
        if kind == "tdnn":
            offsets = self.pick(["-1,0,1", "0,1", "-1,1", "0"])
            options = f"input-dim={source.dim} output-dim={dim} time-offsets={offsets}"
            bias = self.pick(["true", "false"])
            return self.add(f"TdnnComponent {options} use-bias={bias}", source, dim, reach=1)
        node = self.affine(source, dim)
        if kind == "normalize":
            return self.add(f"NormalizeComponent dim={dim}", node, dim)
        node = self.elementwise(node) if self.chance(0.8) else node
        if self.chance(0.25):
            node = self.add(f"BatchNormComponent dim={dim} epsilon=0.1", node, dim)
        return node


def _appended(parts):
    text = parts[0].text if len(parts) == 1 else f"Append({', '.join(p.text for p in parts)})"
    return Term(text, sum(p.dim for p in parts), max(p.reach for p in parts))


def random_case(seed, smooth=False):
    """A config and a request. A `smooth` network's derivative is exact everywhere."""
    rng = np.random.default_rng(seed)
    g = _Generator(rng, smooth)
    inputs = [Term(name, g.pick([3, 4, 6])) for name in ["aux", "input"][-g.pick([1, 1, 2]) :]]
    g.lines += [f"input-node name={each.text} dim={each.dim}" for each in inputs]
    g.lines.append("input-node name=speaker dim=2")
    g.nodes += inputs
    for _ in range(rng.integers(1, 6)):
        g.nodes.append(g.layer())
    outputs = [g.nodes[-1] if g.chance(0.6) else _appended([g.nodes[-1], g.summed()])]
    outputs += [_appended(g.parts()) for _ in range(g.pick([0, 0, 1, 2]))]
    g.lines += [f"output-node name=output{i} input={each.text}" for i, each in enumerate(outputs)]
    config = "\n".join(g.lines) + "\n"

    sequences, frames = g.pick([1, 1, 2, 3]), g.pick([1, 2, 4, 6, 10])
    reach, by_sequence = max(each.reach for each in outputs), g.chance(0.3)
    xs = [0, 1] if ", 0, 1)" in config else [0]

    def spec(name, times, xs, has_deriv):
        rows = ix.pack(np.arange(sequences), np.reshape(times, (-1, 1, 1)), np.reshape(xs, (-1, 1)))
        rows = rows.reshape(-1, sequences).T.ravel() if by_sequence else rows
        return IoSpecification(name, rng.permutation(rows) if g.chance(0.05) else rows, has_deriv)

    training = smooth or g.chance(0.85)
    times = range(-reach - g.pick([0, 0, 2]), frames + reach + g.pick([0, 0, 1]))
    given = [spec(each.text, times, xs, training and g.chance(0.6)) for each in inputs]
    given.append(spec("speaker", [0], [0], training and g.chance(0.5)))
    wanted = [
        spec(
            f"output{i}",
            range(0, frames, g.pick([1, 1, 1, 3])),
            [0],
            training and (not i or g.chance(0.7)),
        )
        for i in range(len(outputs))
    ]
    learns = training and (smooth or g.chance(0.9))
    return config, ComputationRequest(given, wanted, learns, learns and g.chance(0.5))
