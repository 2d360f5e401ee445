"""The reference's one derivative, against finite differences."""

import numpy as np

from nnetkit.backends.reference import ReferenceBackend
from nnetkit.plan import primitives as prim
from tests.support.primitive_cases import Case


def test_lstm_derivative():
    case = Case()
    source, peepholes, deriv = (case.given(case.normal(*n)) for n in [(2, 13), (3, 2), (2, 4)])
    out, d_source, d_peepholes = (case.given(np.zeros(n)) for n in [(2, 4), (2, 13), (3, 2)])
    case.emit(prim.LstmCell(out, source, peepholes))
    case.emit(prim.LstmCellBackward(d_source, source, peepholes, deriv, d_peepholes))
    executable = case.load(ReferenceBackend(case.tensor_of, np.float64))

    def objective(view, place, change):
        case.fill(executable)
        executable.array(view)[place] += change
        executable.run(0)
        return np.sum(executable.array(out) * executable.array(deriv))

    for view, gradient in ((source.col_range(0, 10), d_source), (peepholes, d_peepholes)):
        for place in np.ndindex(view.rows, view.cols):
            slope = (objective(view, place, 1e-6) - objective(view, place, -1e-6)) / 2e-6
            objective(view, place, 0)
            assert abs(executable.array(gradient)[place] - slope) < 1e-8
    assert not executable.array(d_source)[:, 10:].any()
