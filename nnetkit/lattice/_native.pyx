# distutils: language = c++
"""The shell around native/. The modules beside this one say what each operation means."""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytearray cimport PyByteArray_FromStringAndSize
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libcpp.memory cimport unique_ptr
from libcpp.utility cimport move
from libcpp.vector cimport vector

from nnetkit.lattice cimport cpp

import numpy as np

from nnetkit.base.errors import NnetkitError
from nnetkit.io.numbers import shown
from nnetkit.lattice.lattice import ARC, FINAL, WORD_ARC, CompactLattice, Lattice


cdef class Borrowed:
    """The bytes of a contiguous array, for as long as this object lives."""

    cdef Py_buffer view
    cdef cpp.Bytes bytes

    def __cinit__(self, values):
        PyObject_GetBuffer(values, &self.view, PyBUF_SIMPLE)
        self.bytes.data, self.bytes.size = self.view.buf, self.view.len

    def __dealloc__(self):
        PyBuffer_Release(&self.view)


cdef Borrowed borrow(values, dtype):
    return Borrowed(np.ascontiguousarray(values, dtype))


cdef to_array(cpp.Bytes bytes, dtype):
    return np.frombuffer(PyByteArray_FromStringAndSize(<const char *>bytes.data, bytes.size), dtype)


cdef class NativeLattice:
    """A checked lattice without cycles, whose start is state 0."""

    cdef cpp.Lattice lattice

    @property
    def num_states(self):
        return self.lattice.num_states()

    def as_compact(self):
        return CompactLattice(
            to_array(cpp.bytes_of(self.lattice.arcs), WORD_ARC),
            to_array(cpp.bytes_of(self.lattice.finals), FINAL),
            to_array(cpp.bytes_of(self.lattice.transitions), np.int32),
        )

    def as_state_level(self):
        cdef vector[cpp.FrameArc] arcs = cpp.frame_arcs(self.lattice)
        cdef vector[cpp.FinalCosts] finals = cpp.final_costs(self.lattice)
        final_costs = to_array(cpp.bytes_of(finals), np.float32).reshape(-1, 2)
        return Lattice(to_array(cpp.bytes_of(arcs), ARC), final_costs)

    def as_binary(self, bint is_compact):
        return cpp.to_binary(self.lattice, is_compact)

    def as_text(self, bint is_compact):
        return cpp.to_text(self.lattice, is_compact)

    # These change the lattice in place.

    def sort_states(self):
        with nogil:
            cpp.sort_states(self.lattice)

    def join_runs(self):
        with nogil:
            self.lattice = cpp.join_runs(self.lattice)
            cpp.renumber(self.lattice, 0)

    def split_into_frames(self):
        with nogil:
            self.lattice = cpp.split_into_frames(self.lattice)

    def prune(self, double beam):
        with nogil:
            cpp.sort_states(self.lattice)
            self.lattice = cpp.prune(self.lattice, beam)

    def determinize(self, cpp.DeterminizeLimits limits):
        cdef cpp.Determinized result
        with nogil:
            cpp.sort_states(self.lattice)
            result = cpp.determinize(self.lattice, limits)
            self.lattice = move(result.lattice)
        return result.beam

    def minimize(self, double delta):
        with nogil:
            cpp.sort_states(self.lattice)
            self.lattice = cpp.minimize(cpp.prune(self.lattice, INFINITY), delta)

    def align_words(self, transitions, pronunciations, phones, *, bint reorder, int silence_label,
                    int partial_word_label, int64_t max_states):
        """Returns whether it went cleanly, and whether it got too big. The arrays are trusted."""
        cdef Borrowed table = Borrowed(transitions)
        cdef Borrowed entries = Borrowed(pronunciations), their_phones = Borrowed(phones)
        cdef cpp.AlignmentSettings settings
        settings.transitions = table.bytes
        settings.reorder = reorder
        settings.silence_label = silence_label
        settings.partial_word_label = partial_word_label
        settings.max_states = max_states
        cdef cpp.Lexicon lexicon
        lexicon.pronunciations = entries.bytes
        lexicon.phones = their_phones.bytes
        cdef cpp.Aligned result
        with nogil:
            cpp.sort_states(self.lattice)
            result = cpp.align_words(self.lattice, settings, lexicon)
            self.lattice = move(result.lattice)
        return result.is_clean, result.is_too_big

    # These compute something from it.

    def best_paths(self, size_t count):
        cdef vector[cpp.Lattice] paths
        with nogil:
            cpp.sort_states(self.lattice)
            paths = cpp.best_paths(self.lattice, count)
        return [adopt(paths[i]) for i in range(paths.size())]

    def state_times(self):
        if not cpp.is_sorted(self.lattice):
            raise NnetkitError("the lattice's states are not sorted")
        cdef vector[int32_t] times = cpp.state_times(self.lattice)
        return to_array(cpp.bytes_of(times), np.int32)

    def decode_mbr(self, given, bint improves, dtype):
        """All candidates, the chosen ones, and the risk."""
        cdef vector[int32_t] words = () if given is None else given
        cdef vector[int32_t] *start = &words
        if given is None:
            start = NULL
        cdef cpp.Sausage sausage
        with nogil:
            cpp.sort_states(self.lattice)
            sausage = cpp.decode_mbr(self.lattice, start, improves)
        candidates = to_array(cpp.bytes_of(sausage.candidates), dtype)
        return candidates, to_array(cpp.bytes_of(sausage.chosen), dtype), sausage.risk

    def find_oracle(self, vector[int32_t] reference, vector[int32_t] ignored):
        cdef cpp.OraclePath found
        with nogil:
            cpp.sort_states(self.lattice)
            found = cpp.find_oracle(self.lattice, reference, ignored)
        return adopt(found.path), found.insertions, found.deletions, found.substitutions


cdef NativeLattice adopt(cpp.Lattice &lattice):
    cdef NativeLattice native = NativeLattice()
    native.lattice = move(lattice)
    return native


cdef int move_start_to_zero(cpp.Lattice &lattice, int start) except -1 nogil:
    """It also refuses a cycle."""
    if start != 0:
        cpp.renumber(lattice, start)
    elif not cpp.is_sorted(lattice):
        cpp.topological_order(lattice, start)
    return 0


def load(lattice):
    cdef cpp.Lattice loaded
    cdef Borrowed arcs, finals, transitions
    if isinstance(lattice, CompactLattice):
        arcs, finals = borrow(lattice.arcs, WORD_ARC), borrow(lattice.finals, FINAL)
        transitions = borrow(lattice.transitions, np.int32)
        with nogil:
            loaded = cpp.from_compact_arrays(arcs.bytes, finals.bytes, transitions.bytes)
    else:
        arcs, finals = borrow(lattice.arcs, ARC), borrow(lattice.final_costs, np.float32)
        with nogil:
            loaded = cpp.from_state_level_arrays(arcs.bytes, finals.bytes)
    move_start_to_zero(loaded, 0)
    return adopt(loaded)


def read_binary(reader, int num_states, int start, bint is_compact, bint has_doubles):
    """The states and arcs after a header."""
    cdef unique_ptr[cpp.BinaryReader] owner
    owner.reset(new cpp.BinaryReader(num_states, is_compact, has_doubles))
    cdef cpp.BinaryReader *parser = owner.get()
    cdef Borrowed piece
    while parser.wanted():
        piece = Borrowed(reader.ready(parser.wanted()))
        if piece.bytes.size < parser.wanted():
            raise reader.ended("a lattice")
        try:
            reader.skip(parser.feed(<const char *>piece.bytes.data, piece.bytes.size))
        except NnetkitError as error:
            raise reader.error(f"{error}; the lattice is damaged") from None
    try:
        cpp.check_and_index(parser.lattice)
        move_start_to_zero(parser.lattice, start)
    except NnetkitError as error:
        raise reader.error(str(error)) from None
    return adopt(parser.lattice)


def read_text(reader):
    """The lines up to an empty one. Also whether they were compact, and whether that line came."""
    cdef cpp.TextReader parser
    cdef cpp.Lattice lattice
    while True:
        line, has_line_end = reader.until(b"\n")
        if not line.strip():
            break
        if not parser.add_line(line):
            wanted = "an arc or a final state of a lattice"
            raise reader.error(f"expected {wanted}, found {shown(line)}")
    try:
        lattice = parser.finish()
        cpp.check_and_index(lattice)
        move_start_to_zero(lattice, parser.start)
    except NnetkitError as error:
        raise reader.error(str(error)) from None
    return adopt(lattice), parser.has_compact_lines, has_line_end
