# distutils: language = c++
"""The shell around native/. It trusts what graph.py and search.py have checked."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy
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
        pass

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


cdef as_array(const void *data, size_t size, dtype):
    array = np.empty(size, np.uint8)
    cdef uint8_t[::1] target = array
    if size:
        memcpy(&target[0], data, size)
    return array.view(dtype)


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
        with nogil:
            self.search.get().accept(&scores[0, 0], scores.shape[0])

    def last_frame(self):
        """The cost and the final cost of each of its tokens."""
        cdef vector[float] finals = self.search.get().final_costs()
        cdef vector[float] *costs = &self.search.get().trellis.costs
        cdef size_t size = finals.size() * sizeof(float)
        return (as_array(costs.data() + costs.size() - finals.size(), size, np.float32),
                as_array(finals.data(), size, np.float32))

    def path_to(self, int64_t from_end, arc_type):
        """The arcs of the best path to a token of the last frame; 1 is the last token."""
        cdef Trellis *trellis = &self.search.get().trellis
        cdef vector[Link] path
        with nogil:
            path = trellis.path_to(trellis.costs.size() - from_end)
        return as_array(path.data(), path.size() * sizeof(Link), arc_type)

    def lattice(self, const float[::1] final_costs, arc_type):
        """Its arcs and each state's final cost, given those of the last frame's tokens."""
        cdef vector[float] finals
        cdef vector[Link] arcs
        finals.assign(&final_costs[0], &final_costs[0] + final_costs.shape[0])
        with nogil:
            arcs = self.search.get().trellis.lattice(finals)
        return (as_array(arcs.data(), arcs.size() * sizeof(Link), arc_type),
                as_array(finals.data(), finals.size() * sizeof(float), np.float32))
