# distutils: language = c++
"""The shell around the scorers in native/; see scoring.py. A bad model is a ValueError."""

from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp cimport bool as cbool
from libcpp.memory cimport unique_ptr
from libcpp.vector cimport vector

import numpy as np

from nnetkit.fst.layout cimport FstView, view_of


cdef extern from "python_errors.hpp":
    void raise_in_python()

cdef extern from "compose.hpp" namespace "lm" nogil:
    cdef struct WordGraph:
        int32_t num_states
        const int32_t *first_arc
        const int32_t *words
        const int32_t *targets
        const uint8_t *is_final

    cdef cppclass ComposedArc
    cdef cppclass ComposedState
    cdef cppclass Composition:
        vector[ComposedArc] arcs
        vector[ComposedState] states

    Composition compose[Scorer](WordGraph &, Scorer &) except +raise_in_python

cdef extern from "const_arpa_scorer.hpp" namespace "lm" nogil:
    cdef cppclass UntrustedArray[T]:
        const uint8_t *bytes
        int64_t size

    cdef cppclass ConstArpaView:
        int32_t bos, eos, unk, order
        UntrustedArray[int32_t] nodes
        UntrustedArray[int64_t] unigram_nodes, far_nodes

    cdef cppclass ConstArpaScorer:
        ConstArpaScorer(ConstArpaView &) except +raise_in_python

cdef extern from "fst_scorer.hpp" namespace "lm" nogil:
    cdef struct LabelSurvey:
        cbool is_sorted, changes_words
        int32_t backoff_label

    LabelSurvey survey_labels(FstView &)

    cdef cppclass FstScorer:
        FstScorer(FstView &, int32_t, WordGraph &) except +raise_in_python


# The views below point into arrays that the caller's arguments keep alive.

cdef const uint8_t *address(values) except? NULL:
    cdef const uint8_t[::1] view = values.view(np.uint8)
    return &view[0] if view.shape[0] else NULL


cdef WordGraph graph_view(graph) except *:
    return WordGraph(
        len(graph.is_final),
        <const int32_t *>address(graph.first_arc),
        <const int32_t *>address(graph.words),
        <const int32_t *>address(graph.targets),
        address(graph.is_final),
    )


cdef as_bytes(Composition &result):
    return (
        PyBytes_FromStringAndSize(
            <const char *>result.arcs.data(), result.arcs.size() * sizeof(ComposedArc)
        ),
        PyBytes_FromStringAndSize(
            <const char *>result.states.data(), result.states.size() * sizeof(ComposedState)
        ),
    )


def compose_const_arpa(graph, model):
    cdef WordGraph words = graph_view(graph)
    cdef ConstArpaView view
    view.bos, view.eos, view.unk, view.order = model.bos, model.eos, model.unk, model.order
    view.nodes.bytes, view.nodes.size = address(model.nodes), len(model.nodes)
    view.unigram_nodes.bytes = address(model.unigram_nodes)
    view.unigram_nodes.size = len(model.unigram_nodes)
    view.far_nodes.bytes, view.far_nodes.size = address(model.far_nodes), len(model.far_nodes)
    cdef unique_ptr[ConstArpaScorer] scorer
    cdef Composition result
    with nogil:
        scorer.reset(new ConstArpaScorer(view))
        result = compose(words, scorer.get()[0])
    return as_bytes(result)


def compose_fst(graph, fst, int32_t backoff_label):
    cdef WordGraph words = graph_view(graph)
    cdef FstView view = view_of(fst)
    cdef unique_ptr[FstScorer] scorer
    cdef Composition result
    with nogil:
        scorer.reset(new FstScorer(view, backoff_label, words))
        result = compose(words, scorer.get()[0])
    return as_bytes(result)


def survey(fst):
    cdef FstView view = view_of(fst)
    cdef LabelSurvey found
    with nogil:
        found = survey_labels(view)
    return found.is_sorted, found.changes_words, found.backoff_label
