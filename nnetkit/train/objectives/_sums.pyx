"""The shell around native/denominator.c and native/numerator.c. Callers check the graphs."""

from libc.stdint cimport int32_t, int64_t, uintptr_t

import numpy as np


cdef extern from "denominator.c" nogil:
    enum:
        LANES

    ctypedef struct Lanes:
        pass

    ctypedef struct Arc:
        pass

    ctypedef struct Denominator:
        int32_t states, pdfs
        const int32_t *in_starts
        const int32_t *out_starts
        const Arc *in_arcs
        const Arc *out_arcs
        const float *initial
        float leak

    ctypedef struct Frames:
        float *data
        int64_t step, stride

    int64_t denominator_work_size(const Denominator *, int64_t)
    double denominator_run(const Denominator *, const Frames *, const Frames *, int, int, float,
                           Lanes *)


cdef extern from "numerator.c" nogil:
    ctypedef struct Graph:
        int64_t states, arcs
        const int32_t *sources
        const int32_t *targets
        const int32_t *pdfs
        const float *costs
        const float *final_costs

    ctypedef struct Outputs:
        const float *scores
        float *posteriors
        int64_t score_stride, posterior_stride, sequences
        float weight

    ctypedef struct Bundle:
        Graph graph
        int64_t first, count, frames
        const int32_t *sequence_of
        const int32_t *starts
        const int32_t *lengths

    int64_t bundle_work_size(const Bundle *)
    double bundle_run(const Bundle *, const Outputs *, double *)
    int aligned_run(const Graph *, const Outputs *, int64_t, double *, double *)


cdef void *address(array, dtype) except? NULL:
    if array.dtype != dtype or (array.shape[array.ndim - 1] > 1 and array.size
                                and array.strides[array.ndim - 1] != array.itemsize):
        raise ValueError(f"expected contiguous rows of {dtype}")
    return <void *><uintptr_t>array.ctypes.data


cdef const int32_t *ints(array) except? NULL:
    return <const int32_t *>address(array, np.int32)


cdef float *floats(array) except? NULL:
    return <float *>address(array, np.float32)


cdef Outputs outputs_of(scores, posteriors, int64_t sequences, float weight) except *:
    cdef Outputs o = Outputs(floats(scores), NULL, scores.strides[0] // 4, 0, sequences, weight)
    if posteriors is not None:
        if posteriors.shape != scores.shape:
            raise ValueError("the posteriors must have the shape of the scores")
        o.posteriors, o.posterior_stride = floats(posteriors), posteriors.strides[0] // 4
    return o


cdef Graph graph_of(sources, targets, pdfs, costs, final_costs) except *:
    return Graph(len(final_costs), len(sources), ints(sources), ints(targets), ints(pdfs),
                 floats(costs), floats(final_costs))


SEQUENCES_AT_ONCE = LANES


def denominator(in_starts, in_arcs, out_starts, out_arcs, initial, float leak, scores, deriv,
                int sequences, float weight, int first):
    """For SEQUENCES_AT_ONCE sequences from `first` on, or all that are left."""
    cdef Outputs o = outputs_of(scores, deriv, sequences, weight)
    cdef Denominator g = Denominator(
        len(initial), scores.shape[1], ints(in_starts), ints(out_starts),
        <const Arc *>ints(in_arcs), <const Arc *>ints(out_arcs), floats(initial), leak,
    )
    cdef int frames = len(scores) // sequences, count = min(<int>LANES, sequences - first)
    memory = np.empty((denominator_work_size(&g, frames) + 1) * LANES, np.float32)
    cdef Lanes *work = <Lanes *>((<uintptr_t>floats(memory) + 63) & ~<uintptr_t>63)
    cdef Frames x = Frames(NULL, o.score_stride * sequences, o.score_stride)
    cdef Frames out = Frames(NULL, o.posterior_stride * sequences, o.posterior_stride)
    x.data = <float *>o.scores + first * x.stride
    if o.posteriors:
        out.data = o.posteriors + first * out.stride
    cdef double total
    with nogil:
        total = denominator_run(&g, &x, &out, frames, count, weight, work)
    return total


def bundle(tuple graph, sequence_of, starts, lengths, int first, scores, posteriors,
           int sequences, float weight):
    cdef Outputs o = outputs_of(scores, posteriors, sequences, weight)
    cdef Bundle b = Bundle(
        graph_of(graph[0], graph[1], graph[2], graph[3], graph[4]), first, len(starts),
        lengths.max(), ints(sequence_of), ints(starts), ints(lengths),
    )
    cdef double[::1] work = np.empty(bundle_work_size(&b))
    cdef double total
    with nogil:
        total = bundle_run(&b, &o, &work[0])
    return total


def aligned(tuple graph, scores, posteriors, int sequences, float weight):
    """None if the graph does not have the form that it must."""
    cdef Outputs o = outputs_of(scores, posteriors, sequences, weight)
    cdef Graph g = graph_of(graph[0], graph[1], graph[2], graph[3], graph[4])
    cdef double[::1] work = np.empty(3 * g.states)
    cdef double total = 0
    return total if aligned_run(&g, &o, len(scores) // sequences, &work[0], &total) else None
