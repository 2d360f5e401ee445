# distutils: language = c++
"""The shell around native/. It trusts what graph.py and search.py have checked."""

from cpython.bytearray cimport PyByteArray_FromStringAndSize
from libc.math cimport INFINITY, isfinite
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libcpp.memory cimport unique_ptr
from libcpp.vector cimport vector

import numpy as np

from nnetkit.fst.layout cimport FstView, view_of


cdef extern from "whole_graph.h" nogil:
    cdef cppclass CWholeGraph "WholeGraph":
        CWholeGraph(FstView fst)


cdef extern from "composed_graph.h" nogil:
    ctypedef struct Interval:
        pass

    cdef cppclass CLexicon "Lexicon":
        CLexicon(FstView hcl, const int32_t *set_of_state, const int64_t *set_starts,
                 int64_t num_sets, const Interval *intervals, int32_t final_label,
                 const uint8_t *is_epsilon) except +

    cdef cppclass CComposedGraph "ComposedGraph":
        CComposedGraph(const CLexicon &lexicon, FstView g) except +


cdef extern from "beam_search.h" nogil:
    ctypedef struct Link:
        int32_t transition, word
        float graph_cost, acoustic_cost

    ctypedef struct SearchSettings:
        float acoustic_scale, beam, beam_delta, lattice_beam
        int32_t max_active, min_active
        const int32_t *pdf_of_label
        int32_t num_pdfs

    cdef cppclass Trellis:
        vector[float] costs
        vector[Link] path_to(uint32_t token) except +
        vector[Link] lattice(vector[float] &final_costs) except +

    cdef cppclass CSearch "Search":
        Trellis trellis
        void accept(const float *scores, int64_t num_frames) except +
        vector[float] final_costs() except +

    cdef cppclass BeamSearch[Graph](CSearch):
        BeamSearch(const Graph &graph, SearchSettings settings) except +


cdef object FLOAT = np.dtype(np.float32), INT = np.dtype(np.int32)


cdef as_array(const void *data, size_t size, dtype):
    return np.frombuffer(PyByteArray_FromStringAndSize(<const char *>data, size), dtype)


cdef struct Ends:
    size_t best  # the token of the last frame at which the best path ends
    bint has_final


cdef class WholeGraph:
    cdef unique_ptr[CWholeGraph] graph
    cdef object owner  # of the memory that the native object points into

    def __init__(self, fst):
        self.owner = fst
        self.graph.reset(new CWholeGraph(view_of(fst)))


cdef class Lexicon:
    cdef unique_ptr[CLexicon] lexicon
    cdef object owner

    def __init__(self, hcl, reach, const uint8_t[::1] is_epsilon):
        cdef const int32_t[::1] set_of_state = reach.set_of_state
        cdef const int64_t[::1] set_starts = reach.set_starts
        cdef const int32_t[:, ::1] intervals = reach.intervals
        self.owner = hcl, reach
        self.lexicon.reset(new CLexicon(
            view_of(hcl), &set_of_state[0], &set_starts[0], set_starts.shape[0] - 1,
            <const Interval *>&intervals[0, 0] if intervals.shape[0] else NULL,
            reach.final_label, &is_epsilon[0]))


cdef class ComposedGraph:
    cdef unique_ptr[CComposedGraph] graph
    cdef object owner

    def __init__(self, Lexicon lexicon, grammar):
        self.owner = lexicon, grammar
        self.graph.reset(new CComposedGraph(lexicon.lexicon.get()[0], view_of(grammar)))


cdef class Search:
    """Problems of the graph or the scores are raised as ValueError."""

    cdef unique_ptr[CSearch] search
    cdef object owner

    def __init__(self, graph, const int32_t[::1] pdf_of_label, int num_pdfs, options,
                 float lattice_beam):
        cdef SearchSettings settings
        settings.acoustic_scale, settings.lattice_beam = options.acoustic_scale, lattice_beam
        settings.beam, settings.beam_delta = options.beam, options.beam_delta
        settings.max_active = options.max_active
        settings.min_active = min(options.min_active, options.max_active)
        settings.pdf_of_label, settings.num_pdfs = &pdf_of_label[0], num_pdfs
        self.owner = graph, pdf_of_label
        if isinstance(graph, WholeGraph):
            self.search.reset(
                new BeamSearch[CWholeGraph]((<WholeGraph>graph).graph.get()[0], settings))
        else:
            self.search.reset(
                new BeamSearch[CComposedGraph]((<ComposedGraph?>graph).graph.get()[0], settings))

    def accept(self, const float[:, ::1] scores):
        """Returns False, and takes none of them, if a score is NaN or +infinity."""
        cdef const float *values = &scores[0, 0]
        cdef Py_ssize_t index
        cdef int are_usable = True
        with nogil:
            for index in range(scores.shape[0] * scores.shape[1]):
                are_usable &= values[index] < <float>INFINITY
            if are_usable:
                self.search.get().accept(values, scores.shape[0])
        return <bint>are_usable

    cdef Ends ends(self, bint at_end, vector[float] &final_costs) except *:
        """Sets what it costs to end at each token of the last frame, and finds the cheapest end.

        Before the end, or if no token is in a final state, all may end for free.
        """
        (&final_costs)[0] = self.search.get().final_costs()
        cdef const float *costs = self.last_costs(final_costs.size())
        cdef Ends ends = Ends(0, False)
        cdef size_t token
        for token in range(final_costs.size()):
            if isfinite(costs[token] + final_costs[token]):
                ends.has_final = True
            else:
                final_costs[token] = INFINITY
        if not (at_end and ends.has_final):
            final_costs.assign(final_costs.size(), 0)
        for token in range(final_costs.size()):
            if costs[token] + final_costs[token] < costs[ends.best] + final_costs[ends.best]:
                ends.best = token
        return ends

    cdef const float *last_costs(self, size_t num_tokens) noexcept:
        cdef vector[float] *costs = &self.search.get().trellis.costs
        return costs.data() + costs.size() - num_tokens

    def final_relative_cost(self):
        cdef vector[float] free, finals
        cdef Ends anywhere = self.ends(False, free), final = self.ends(True, finals)
        if not final.has_final:
            return INFINITY
        cdef const float *costs = self.last_costs(finals.size())
        return costs[final.best] + finals[final.best] - costs[anywhere.best]

    def best_path(self, bint at_end):
        """The fields of a BestPath."""
        cdef vector[float] finals
        cdef Ends ends = self.ends(at_end, finals)
        if finals.empty():
            return None
        cdef Trellis *trellis = &self.search.get().trellis
        cdef vector[Link] path = trellis.path_to(trellis.costs.size() - finals.size() + ends.best)
        cdef vector[int32_t] words, word_frames, alignment
        cdef double cost = finals[ends.best]
        for link in path:
            if link.word:
                words.push_back(link.word)
                word_frames.push_back(alignment.size())
            if link.transition:
                alignment.push_back(link.transition)
            cost += <double>link.graph_cost + link.acoustic_cost
        transitions = as_array(alignment.data(), alignment.size() * sizeof(int32_t), INT)
        return words, word_frames, transitions, cost, ends.has_final

    def lattice(self, bint at_end, arc_type):
        """The fields of a Lattice."""
        cdef vector[float] finals, both_costs
        cdef vector[Link] arcs
        self.ends(at_end, finals)
        if finals.empty():
            return None
        with nogil:
            arcs = self.search.get().trellis.lattice(finals)
            for graph_cost in finals:
                both_costs.push_back(graph_cost)
                both_costs.push_back(0 if graph_cost < INFINITY else INFINITY)
        final_costs = as_array(both_costs.data(), both_costs.size() * sizeof(float), FLOAT)
        return (as_array(arcs.data(), arcs.size() * sizeof(Link), arc_type),
                final_costs.reshape(-1, 2))
