"""native/layout.h, for every extension that reads an `Fst`."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t


cdef extern from "layout.h" nogil:
    ctypedef struct FstState:
        float final_cost
        uint32_t first_arc, num_arcs, input_epsilons, output_epsilons

    ctypedef struct FstArc:
        int32_t input, output
        float cost
        int32_t target

    ctypedef struct FstView:
        const FstState *states
        const uint8_t *arc_bytes
        int64_t arc_step, num_states
        int32_t start


cdef inline FstView view_of(fst) except *:
    """It points into the arrays of `fst`, which the caller must keep alive."""
    cdef const uint8_t[::1] states = fst.states.view("u1"), arc_bytes = fst.arc_bytes
    cdef FstView view
    view.states = <const FstState *>&states[0] if states.shape[0] else NULL
    view.arc_bytes = &arc_bytes[0] if arc_bytes.shape[0] else NULL
    view.arc_step, view.num_states, view.start = fst.arc_step, len(fst.states), fst.start
    return view
