"""The inner loops of a beam search: choosing continuations, and handing rows to the new rays."""

from cython cimport floating
from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.string cimport memcpy

import numpy as np

cdef enum:
    BLOCK = 64  # words that are tested together, with vector instructions


cdef struct Best:  # one sample's continuations so far, best first
    double *scores
    int64_t *rows
    int64_t *columns
    Py_ssize_t count


def take_rows(floating[:, :] out, const floating[:, :] source, const int64_t[::1] rows):
    """out[:] = source[rows], without the copy in between that NumPy makes."""
    cdef Py_ssize_t row, cols = out.shape[1]
    if (out.shape[0], cols) != (len(rows), source.shape[1]):
        raise ValueError("the shapes differ")
    if cols > 1 and not out.strides[1] == source.strides[1] == sizeof(floating):
        raise ValueError("a row is not contiguous")
    for row in range(out.shape[0]):
        if not 0 <= rows[row] < source.shape[0]:
            raise IndexError(f"there is no row {rows[row]}")
        memcpy(&out[row, 0], &source[rows[row], 0], cols * sizeof(floating))


def best_continuations(
    const floating[:, :] log_probs,
    const int64_t[::1] samples,
    const double[::1] ray_scores,
    Py_ssize_t beam,
):
    """Row i of `log_probs` continues a ray of `samples[i]` that has `ray_scores[i]`.

    Returns scores, rows and columns, each with a line of `beam` for each sample up to the last.
    Of equal scores the earlier comes first, and missing ones are -inf. Returns None for a NaN.
    """
    cdef Py_ssize_t row, words = log_probs.shape[1]
    if not log_probs.shape[0] == len(samples) == len(ray_scores) or beam < 1:
        raise ValueError("each row needs a sample and a score")
    if words > 1 and log_probs.strides[1] != sizeof(floating):
        raise ValueError("a row is not contiguous")
    cdef int64_t sample, count = 0
    for row in range(log_probs.shape[0]):
        if samples[row] < 0:
            raise IndexError(f"there is no sample {samples[row]}")
        count = max(count, samples[row] + 1)
    shape = count, beam
    found = np.full(shape, -np.inf), np.zeros(shape, np.int64), np.zeros(shape, np.int64)
    cdef double[:, ::1] scores = found[0]
    cdef int64_t[:, ::1] rows = found[1], columns = found[2]
    cdef bint has_nan = False
    with nogil:
        for row in range(log_probs.shape[0]):
            sample = samples[row]
            has_nan |= add_ray(
                Best(&scores[sample, 0], &rows[sample, 0], &columns[sample, 0], beam),
                &log_probs[row, 0], words, row, ray_scores[row],
            )
    return None if has_nan else found


cdef bint add_ray(
    Best best, const floating *log_probs, Py_ssize_t words, int64_t row, double score
) noexcept nogil:
    """Returns whether it met a NaN. Few blocks hold a word that beats the last of the best."""
    cdef Py_ssize_t start = 0, word, end
    cdef floating needed = <floating>(best.scores[best.count - 1] - score)
    while start < words and score > -INFINITY:
        end = min(start + BLOCK, words)
        if end - start < BLOCK or count_below(log_probs + start, needed) < BLOCK:
            for word in range(start, end):
                if log_probs[word] < needed:
                    continue
                if log_probs[word] != log_probs[word]:
                    return True
                insert(best, score + log_probs[word], row, word)
                needed = <floating>(best.scores[best.count - 1] - score)
        start = end
    return False


cdef inline int count_below(const floating *block, floating limit) noexcept nogil:
    """A NaN is not below."""
    cdef int word, count = 0
    for word in range(BLOCK):
        count += block[word] < limit
    return count


cdef inline void insert(Best best, double score, int64_t row, int64_t column) noexcept nogil:
    cdef Py_ssize_t place = best.count - 1
    if not score > best.scores[place]:
        return
    while place and score > best.scores[place - 1]:
        best.scores[place] = best.scores[place - 1]
        best.rows[place], best.columns[place] = best.rows[place - 1], best.columns[place - 1]
        place -= 1
    best.scores[place], best.rows[place], best.columns[place] = score, row, column
