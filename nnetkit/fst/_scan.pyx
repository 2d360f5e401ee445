# distutils: language = c++
"""The walks over an FST's bytes that NumPy cannot do. Damage is reported as ValueError."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy
from libcpp.algorithm cimport lower_bound
from libcpp.vector cimport vector

import numpy as np

from nnetkit.fst.layout cimport FstArc, FstState


def find_records(const uint8_t[::1] data, int64_t most, int head, int count_bytes, int item,
                 int tail):
    """The bounds of the whole records in `data`, and the bytes that one more would need.

    A record has `head` bytes that end with a count, that many items, and `tail` bytes.
    """
    cdef int64_t size = data.shape[0], at = 0, found = 0, needed = head, count
    most = min(most, size // head)
    bounds = np.zeros(most + 1, np.int64)
    cdef int64_t[::1] ends = bounds
    while found < most and size - at >= head:
        count = 0
        memcpy(&count, &data[at + head - count_bytes], count_bytes)
        if not 0 <= count < 1 << 28:
            raise ValueError(f"a list in it claims {count} entries")
        if head + count * item + tail > size - at:
            needed = head + count * item + tail
            break
        at += head + count * item + tail
        found += 1
        ends[found] = at
    return bounds[: found + 1], needed


def index_vector_states(const uint8_t[::1] data, const int64_t[::1] starts, uint8_t[::1] states):
    """Fill in a state for each record of a vector FST. `first_arc` counts in steps of 4 bytes."""
    cdef FstState *state
    cdef const FstArc *arcs
    cdef int64_t number, each
    for number in range(starts.shape[0] - 1):
        state = <FstState *>&states[0] + number
        arcs = <const FstArc *>(&data[starts[number]] + 12)
        memcpy(state, &data[starts[number]], sizeof(float))
        state.first_arc = (starts[number] + 12) // 4
        state.num_arcs = (starts[number + 1] - starts[number]) // sizeof(FstArc)
        state.input_epsilons = state.output_epsilons = 0
        for each in range(state.num_arcs):
            state.input_epsilons += arcs[each].input == 0
            state.output_epsilons += arcs[each].output == 0


def check_arcs(const uint8_t[::1] states, const uint8_t[::1] arc_bytes, int64_t arc_step):
    """Check all that a search relies on, and return the highest input and output labels."""
    cdef int64_t num_states = states.shape[0] // sizeof(FstState), number, each
    cdef int64_t first, end = 0, gap = 0 if arc_step == sizeof(FstArc) else 12
    cdef int32_t highest_input = 0, highest_output = 0
    cdef uint32_t epsilons
    cdef const FstState *state
    cdef const FstArc *arc
    for number in range(num_states):
        state = <const FstState *>&states[0] + number
        first = state.first_arc * arc_step
        if first != end + gap:
            raise ValueError(f"the arcs of state {number} are not where they belong")
        end = first + state.num_arcs * sizeof(FstArc)
        if end > arc_bytes.shape[0]:
            raise ValueError(f"state {number} has arcs beyond the last")
        if not state.final_cost > -INFINITY:
            raise ValueError(f"the final cost of state {number} is NaN or minus infinity")
        epsilons = 0
        for each in range(state.num_arcs):
            arc = <const FstArc *>&arc_bytes[first] + each
            if not arc.cost > -INFINITY:
                raise ValueError(f"an arc of state {number} costs NaN or minus infinity")
            if (arc.input | arc.output) < 0:
                raise ValueError(f"an arc of state {number} has a negative label")
            if not 0 <= arc.target < num_states:
                raise ValueError(f"an arc of state {number} leads to a state that does not exist")
            highest_input = max(highest_input, arc.input)
            highest_output = max(highest_output, arc.output)
            epsilons += arc.input == 0
        if epsilons != state.input_epsilons:
            raise ValueError(f"state {number} miscounts its epsilon arcs")
    if end != arc_bytes.shape[0]:
        raise ValueError("its last arcs belong to no state")
    return highest_input, highest_output


def number_distinct(const uint8_t[::1] data, const int64_t[::1] starts):
    """A number for each record, which equal records share, and the first record of each number.

    Records are a multiple of 4 bytes long.
    """
    cdef int64_t count = starts.shape[0] - 1, record, at, size, other
    cdef uint64_t hashed, slot
    cdef uint32_t word
    cdef int bits = int(count).bit_length() + 1
    numbers, firsts = np.empty(count, np.int32), np.empty(count, np.int32)
    cdef int32_t[::1] number_of = numbers, first_of = firsts
    cdef int32_t[::1] table = np.zeros(1 << bits, np.int32)  # a number plus one, or 0 if free
    cdef int32_t distinct = 0
    for record in range(count):
        size, hashed = starts[record + 1] - starts[record], 0
        for at in range(starts[record], starts[record + 1], 4):
            memcpy(&word, &data[at], 4)
            hashed = (hashed ^ (hashed >> 29) ^ word) * 0x9E3779B97F4A7C15ULL
        slot = hashed >> (64 - bits)
        while table[slot]:
            other = first_of[table[slot] - 1]
            if starts[other + 1] - starts[other] == size:
                if not memcmp(&data[starts[other]], &data[starts[record]], size):
                    break
            slot = (slot + 1) & ((1ULL << bits) - 1)
        if not table[slot]:
            first_of[distinct] = record
            distinct += 1
            table[slot] = distinct
        number_of[record] = table[slot] - 1
    return numbers, firsts[:distinct].copy()


cdef inline int32_t find_child(const int64_t *child_starts, int32_t *context_words, int32_t state,
                               int32_t word) noexcept nogil:
    """The state whose history is that of `state` with `word` before it, or -1."""
    cdef int32_t *end = context_words + child_starts[state + 1]
    cdef int32_t *found = lower_bound(context_words + child_starts[state], end, word)
    return found - context_words if found != end and found[0] == word else -1


def fill_ngram_arcs(const int64_t[::1] child_starts, int32_t[::1] context_words,
                    const float[::1] backoff_costs, const int64_t[::1] future_starts,
                    const int32_t[::1] future_words, const float[::1] future_costs,
                    uint8_t[::1] arcs):
    """Write each state's back-off arc and word arcs. ngram.py has checked the tree of states."""
    cdef int32_t num_states = child_starts.shape[0] - 1, state, child, target, word
    cdef int64_t future
    cdef vector[int32_t] parents = vector[int32_t](num_states), history
    for state in range(num_states):
        for child in range(child_starts[state], child_starts[state + 1]):
            parents[child] = state

    # Every arc starts its search at the root, so the root's children get a table.
    cdef int32_t table_size = min(future_words.shape[0], 1 << 24) + 1
    cdef vector[int32_t] state_of_word = vector[int32_t](table_size, -1)
    for child in range(child_starts[0], child_starts[1]):
        if 0 <= context_words[child] < table_size:
            state_of_word[context_words[child]] = child

    cdef FstArc *arc = <FstArc *>&arcs[0]
    cdef int64_t older
    for state in range(num_states):
        if state:
            arc.input, arc.output, arc.cost, arc.target = 0, 0, backoff_costs[state], parents[state]
            arc += 1
        history.clear()  # oldest word first
        child = state
        while child:
            history.push_back(context_words[child])
            child = parents[child]
            if history.size() > 255:
                raise ValueError(f"state {state} has a history of over 255 words")
        for future in range(future_starts[state], future_starts[state + 1]):
            # An arc leads to the longest history that is a state: its word, then older words.
            word, target, older = future_words[future], 0, history.size()
            if 0 <= word < table_size:
                child = state_of_word[word]
            else:
                child = find_child(&child_starts[0], &context_words[0], 0, word)
            while child >= 0:
                target = child
                if not older:
                    break
                older -= 1
                child = find_child(&child_starts[0], &context_words[0], target, history[older])
            arc.input, arc.output, arc.cost, arc.target = word, word, future_costs[future], target
            arc += 1
