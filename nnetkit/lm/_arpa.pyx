# distutils: language = c++
"""The shell around native/arpa_parser.hpp. A bad file is reported as ValueError."""

from libc.stdint cimport int32_t, int64_t
from libcpp cimport bool as cbool
from libcpp.memory cimport unique_ptr
from libcpp.string cimport string
from libcpp.unordered_map cimport unordered_map
from libcpp.vector cimport vector

import numpy as np


cdef extern from "python_errors.hpp":
    void raise_in_python()

cdef extern from "arpa_parser.hpp" namespace "lm" nogil:
    cpdef enum WordMode:
        NUMBERS_IN_FILE, FIXED_VOCABULARY, GROWING_VOCABULARY

    cdef cppclass Text:
        const char *data()
        size_t size()

    cdef struct Ngram:
        int32_t parent, word
        float log_prob, log_backoff

    cdef cppclass NgramTree:
        vector[Ngram] ngrams
        vector[int64_t] order_starts

    cdef cppclass Vocabulary:
        void add(string, int32_t) except +
        unordered_map[Text, int32_t] numbers

    cdef struct Omissions:
        int64_t count
        string first

    cdef cppclass ArpaParser:
        ArpaParser(WordMode, size_t, int64_t, cbool)
        NgramTree tree
        Vocabulary vocabulary
        Omissions unknown_words, orphans, repeats
        int64_t line_number
        void feed(const char *, size_t) except +raise_in_python
        void finish() except +raise_in_python


cdef class Parser:
    cdef unique_ptr[ArpaParser] parser

    def __init__(self, WordMode mode, size_t max_order, int64_t max_word, bint skip_orphans):
        self.parser.reset(new ArpaParser(mode, max_order, max_word, skip_orphans))

    @property
    def line_number(self):
        return self.parser.get().line_number

    def add_word(self, bytes word, int32_t number):
        self.parser.get().vocabulary.add(word, number)

    def feed(self, bytes piece):
        cdef const char *data = piece
        cdef size_t size = len(piece)
        with nogil:
            self.parser.get().feed(data, size)

    def finish(self):
        """The fields of an NgramModel."""
        self.parser.get().finish()
        cdef vector[Ngram] ngrams
        ngrams.swap(self.parser.get().tree.ngrams)  # so that they are freed on return
        cdef size_t count = ngrams.size(), at
        integers, floats = np.empty((2, count), np.int32), np.empty((2, count), np.float32)
        cdef int32_t[:, ::1] integer_rows = integers
        cdef float[:, ::1] float_rows = floats
        for at in range(count):
            integer_rows[0, at], integer_rows[1, at] = ngrams[at].parent, ngrams[at].word
            float_rows[0, at], float_rows[1, at] = ngrams[at].log_prob, ngrams[at].log_backoff
        return (*integers, *floats, list(self.parser.get().tree.order_starts))

    def vocabulary(self):
        found = {}
        for entry in self.parser.get().vocabulary.numbers:
            found[entry.first.data()[: entry.first.size()]] = entry.second
        return found

    def omissions(self):
        """A count and the first example: of unknown words, of orphans, and of repeats."""
        cdef ArpaParser *parser = self.parser.get()
        return (
            (parser.unknown_words.count, parser.unknown_words.first),
            (parser.orphans.count, parser.orphans.first),
            (parser.repeats.count, parser.repeats.first),
        )
