# What _native.pyx uses of the headers in native/.

from libc.stdint cimport int32_t, int64_t
from libcpp cimport bool as cbool
from libcpp.string cimport string
from libcpp.vector cimport vector

cdef extern from "python_errors.hpp":
    void raise_in_python()

cdef extern from "lattice.hpp" namespace "lattices" nogil:
    cdef cppclass Arc
    cdef cppclass Weight
    cdef cppclass Lattice:
        vector[Arc] arcs
        vector[Weight] finals
        vector[int32_t] transitions
        int num_states()
    void check_and_index(Lattice &) except +raise_in_python

cdef extern from "arrays.hpp" namespace "lattices" nogil:
    cdef cppclass FrameArc
    cdef cppclass FinalCosts
    cdef struct Bytes:
        const void *data
        size_t size
    Bytes bytes_of(...)
    Lattice from_compact_arrays(Bytes, Bytes, Bytes) except +raise_in_python
    Lattice from_state_level_arrays(Bytes, Bytes) except +raise_in_python
    vector[FrameArc] frame_arcs(Lattice &) except +raise_in_python
    vector[FinalCosts] final_costs(Lattice &) except +raise_in_python

cdef extern from "binary_format.hpp" namespace "lattices" nogil:
    cdef cppclass BinaryReader:
        BinaryReader(int32_t, cbool, cbool)
        Lattice lattice
        size_t wanted()
        size_t feed(const char *, size_t) except +raise_in_python
    string to_binary(Lattice &, cbool) except +raise_in_python

cdef extern from "text_format.hpp" namespace "lattices" nogil:
    cdef cppclass TextReader:
        int start
        cbool has_compact_lines
        cbool add_line(string) except +raise_in_python
        Lattice finish() except +raise_in_python
    string to_text(Lattice &, cbool) except +raise_in_python

cdef extern from "structure.hpp" namespace "lattices" nogil:
    cbool is_sorted(Lattice &)
    vector[int32_t] topological_order(Lattice &, int) except +raise_in_python
    void renumber(Lattice &, int) except +raise_in_python
    void sort_states(Lattice &) except +raise_in_python
    vector[int32_t] state_times(Lattice &) except +raise_in_python
    Lattice join_runs(Lattice &) except +raise_in_python
    Lattice split_into_frames(Lattice &) except +raise_in_python

cdef extern from "paths.hpp" namespace "lattices" nogil:
    Lattice prune(Lattice &, double) except +raise_in_python
    vector[Lattice] best_paths(Lattice &, size_t) except +raise_in_python

cdef extern from "determinize.hpp" namespace "lattices" nogil:
    cdef struct DeterminizeLimits:
        double beam, delta
        int64_t max_bytes, max_states, max_arcs
        double retry_cutoff
    cdef cppclass Determinized:
        Lattice lattice
        double beam
    Determinized determinize(Lattice &, DeterminizeLimits) except +raise_in_python

cdef extern from "minimize.hpp" namespace "lattices" nogil:
    Lattice minimize(Lattice &, double) except +raise_in_python

cdef extern from "word_rules.hpp" namespace "lattices" nogil:
    cdef cppclass Aligned:
        Lattice lattice
        cbool is_clean, is_too_big
    cdef struct AlignmentSettings:
        Bytes transitions
        cbool reorder
        int32_t silence_label, partial_word_label
        int64_t max_states
    cdef struct Lexicon:
        Bytes pronunciations, phones
    Aligned align_words(Lattice &, AlignmentSettings, Lexicon) except +raise_in_python

cdef extern from "mbr.hpp" namespace "lattices" nogil:
    cdef cppclass Candidate
    cdef cppclass Sausage:
        vector[Candidate] candidates, chosen
        double risk
    Sausage decode_mbr(Lattice &, vector[int32_t] *, cbool) except +raise_in_python

cdef extern from "oracle.hpp" namespace "lattices" nogil:
    cdef cppclass OraclePath:
        Lattice path
        int insertions, deletions, substitutions
    OraclePath find_oracle(Lattice &, vector[int32_t] &, vector[int32_t] &) except +raise_in_python
