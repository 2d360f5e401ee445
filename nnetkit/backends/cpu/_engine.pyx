"""Encodes plans for the native kernels, and runs them without the GIL."""

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uintptr_t
from posix.unistd cimport getpid

import numpy as np

from nnetkit.backends.memory import aligned_zeros
from nnetkit.plan import primitives as prim
from nnetkit.plan import views


cdef extern from "engine.h" nogil:
    ctypedef struct View:
        int32_t base, height, cols, blocks
        int64_t offset, step, hop, mark, mark_step

    ctypedef struct Index:
        const int32_t *values
        int64_t length

    ctypedef struct Segment:
        View view
        Index index
        int32_t weight_col

    ctypedef enum Kind:
        PRODUCT, OUTER, MAP, REDUCE, GATHER, SCATTER, SUM_RANGES, SOFTMAX
        LSTM_CELL, LSTM_CELL_BACKWARD, COMPRESS, EXPAND, LOOKUP, ATTEND

    enum:
        OP_ADD, OP_MUL_ADD, WEIGHTS, BIAS, SCALE, OFFSET, BYPASS, PEEPHOLE_GRADIENT, REPAIR

    ctypedef struct Step:
        Kind kind
        int32_t variant, accumulate, relu
        float alpha, bypass_scale
        float numbers[3]
        double limit
        View out
        View operands "in"[7]
        Index index, pairs
        const Segment *segments
        int32_t segment_count, packed, lag, number, joined
        const Multiplier *multiplier

    ctypedef struct NativeTeam "Team":
        pass

    ctypedef struct Context:
        float **bases
        float *scratch
        const float *zeros
        int64_t cache
        int32_t *marks
        NativeTeam *team
        float *helper_scratch
        int64_t helper_scratch_size

    ctypedef struct Pairing:
        pass

    ctypedef struct Multiplier:
        const Pairing *pairing

    ctypedef struct Kernels:
        pass

    ctypedef struct Build:
        const char *isa
        const char *precision
        const char *name
        int supported()
        const Multiplier *multiplier
        const Kernels *kernels

    int64_t product_depth(const Step *)
    int has_pairs(const Step *)
    int64_t size_when_packed(const Step *)
    void pack_for_step(const Step *, const Context *, float *)


cdef extern from "cpu.c" nogil:
    const Build nnetkit_builds[]
    int64_t nnetkit_cache_size()


cdef extern from "check.c" nogil:
    int nnetkit_step_is_safe(const Step *)


cdef extern from "run.c" nogil:
    int64_t nnetkit_scratch_size(const Kernels *, const Step *, int64_t)
    int32_t nnetkit_pair_lag(const Step *)
    int32_t nnetkit_count_joined(const Step *, int64_t, int64_t)
    void nnetkit_mark_rows(const Step *, int64_t, int32_t *)
    NativeTeam *nnetkit_start_team(int32_t)
    void nnetkit_end_team(NativeTeam *)
    void nnetkit_run(const Kernels *, const Step *, int64_t, const Context *, double *)


cdef enum:
    MAX_SIZE = 1 << 30  # of a view's height or width
    MAX_NARROW_DEPTH = 65536  # deeper sums of 8-bit products could overflow 32 bits


ctypedef struct Place:  # where a buffer lies
    int32_t base  # -1 for a temporary that has no place
    bint read_only
    int64_t rows, cols, offset, stride, mark


cdef dict KINDS = {kind: number for number, kind in enumerate(prim.Primitive.__args__)}
cdef type VIEW = views.View, ROWS = prim.Rows, SEGMENT = prim.ProductSegment
cdef object TEMPORARY = views.Role.TEMPORARY, PARAMETER = views.Role.PARAMETER


def supported_builds():
    """(number, isa, precision, name) of each build that this CPU can run, best first."""
    cdef const Build *build = nnetkit_builds
    found = []
    while build.name:
        if build.supported():
            names = build.isa.decode(), build.precision.decode(), build.name.decode()
            found.append((build - &nnetkit_builds[0], *names))
        build += 1
    return found


def cache_size():
    """How many floats the second-level cache holds."""
    return nnetkit_cache_size()


cdef inline int require(bint condition) except -1:
    if not condition:
        raise ValueError("its shapes or indexes are out of bounds")
    return 0


cdef inline tuple fields(value, type kind):
    require(type(value) is kind)
    return <tuple>value


cdef void *address(array) except? NULL:
    return <void *><uintptr_t>array.ctypes.data


cdef set weights_used_once(plan):
    uses = {}
    for section in plan.sections:
        for primitive in section.primitives:
            if type(primitive) is prim.Product:
                key = primitive.weights, primitive.transposed
                uses[key] = uses.get(key, 0) + 1
    return {key for key, count in uses.items() if count == 1}


cdef class Team:
    """Threads that help with one run at a time; see team.c. The caller counts as one of them."""

    cdef NativeTeam *native
    cdef int threads, process
    cdef object scratch

    def __cinit__(self, int threads):
        require(threads > 1)
        self.threads, self.process, self.scratch = threads, getpid(), ()
        self.native = nnetkit_start_team(threads)
        if not self.native:
            raise MemoryError

    def __dealloc__(self):
        if self.native and self.process == getpid():  # a forked child has none of the threads
            nnetkit_end_team(self.native)

    cdef int join(self, Context *context, int64_t scratch_size) except -1:
        if self.process == getpid():
            context.team = self.native
            context.helper_scratch_size = (scratch_size + 15) // 16 * 16  # whole cache lines
            if len(self.scratch) <= (self.threads - 1) * context.helper_scratch_size:
                self.scratch = aligned_zeros((self.threads - 1) * context.helper_scratch_size + 1)
            context.helper_scratch = <float *>address(self.scratch)
        return 0


cdef class NativePlan:
    """A plan in native form. Making one raises ValueError if running it would not be safe.

    Memory is reached through numbered bases, which the caller binds before a run. Base 0 is the
    arena, `externals` lists (base, buffer) for the other buffers, and `weights` lists
    (base, key, size, buffer's base) for the parameters that products want packed.
    """

    cdef readonly list externals, weights
    cdef readonly set read_in_place  # the bases of externals that a run itself touches
    cdef readonly int64_t scratch_size, zeros_size, steps_in_strips
    cdef const Build *build
    cdef const Build *narrow_build
    cdef object keep_float, buffers
    cdef bint pair_rows, fixed_pairs
    cdef int64_t mark_count
    cdef list memory, starts, bound
    cdef set used_once  # the weights, and whether transposed, that are packed as the plan runs
    cdef dict indexes, packings, packing_steps
    cdef Place *places
    cdef Step *steps
    cdef Context context

    def __init__(
        self, plan, int build, int narrow_build, keep_float, int64_t cache, bint pair_rows
    ):
        self.pair_rows, self.fixed_pairs = pair_rows, plan.fixed_pairs
        self.build, self.narrow_build = &nnetkit_builds[build], &nnetkit_builds[narrow_build]
        self.keep_float, self.buffers = keep_float, plan.buffers
        self.context.cache = cache
        self.mark_count = 1  # the first serves all rows outside the arena
        self.externals, self.weights, self.memory, self.starts = [], [], [], [0]
        self.indexes, self.packings, self.packing_steps = {}, {}, {}
        self.read_in_place = set()
        self.used_once = weights_used_once(plan) if plan.weights_change else set()
        self.place_buffers(plan)
        for section in plan.sections:
            self.starts.append(self.starts[len(self.starts) - 1] + len(section.primitives))
        self.steps = <Step *>self.allocate(max(self.starts) * sizeof(Step))
        cdef Step *step = self.steps
        cdef View unused
        for section in plan.sections:
            noise = [each.view for each in section.noise]
            for view in [*section.inputs.values(), *section.outputs.values(), *noise]:
                self.encode_view(view, &unused)
            for number, primitive in enumerate(section.primitives, 1):
                step.number = number
                self.encode(primitive, step)
                step += 1
            self.join_steps(step - <Py_ssize_t>len(section.primitives), step)
        self.indexes = None
        self.bound = [None] * (1 + len(self.externals) + len(self.weights))
        self.context.bases = <float **>self.allocate(len(self.bound) * sizeof(float *))

    cdef void *allocate(self, size_t size) except NULL:
        """Zeros that live as long as the plan."""
        block = bytearray(size + 1)
        self.memory.append(block)
        return <char *>block

    cdef void join_steps(self, Step *step, const Step *end) noexcept:
        """Find the neighbouring steps that run strip by strip; see strips.c."""
        cdef int64_t n, size, cache = self.context.cache
        while step < end:
            step.joined, size = nnetkit_count_joined(step, end - step, cache), 0
            for n in range(step.joined):
                size += nnetkit_scratch_size(self.build.kernels, step + n, cache)
            self.scratch_size = max(self.scratch_size, size)
            self.steps_in_strips += step.joined
            step += max(step.joined, 1)

    cdef int place_buffers(self, plan) except -1:
        cdef int64_t arena_size = plan.arena_size
        cdef dict placements = plan.placements
        cdef Place *place = <Place *>self.allocate(len(plan.buffers) * sizeof(Place))
        self.places = place
        for number, buffer in enumerate(plan.buffers):
            place.rows, place.cols = <int32_t>buffer[0], <int32_t>buffer[1]
            require(place.rows >= 0 and place.cols >= 0)
            if buffer[2] != TEMPORARY:
                place.base, place.stride = len(self.externals) + 1, place.cols
                place.read_only = buffer[2] == PARAMETER
                self.externals.append((place.base, buffer))
            elif number in placements:
                place.offset, place.stride = placements[number]
                place.mark = self.mark_count
                self.mark_count += place.rows
                require(0 <= place.offset <= arena_size and place.cols <= place.stride <= INT32_MAX)
                require(
                    not place.rows
                    or (place.rows - 1) * place.stride + place.cols <= arena_size - place.offset
                )
            else:
                place.base = -1
            place += 1
        return 0

    cdef Place *locate(self, value, View *to) except NULL:
        """Fill `to` from a view that must lie inside its buffer, and return that buffer's place."""
        cdef tuple view = fields(value, VIEW)
        cdef int32_t number = view[0], row = view[1], rows = view[2], col = view[3]
        cdef int32_t cols = view[4], step = view[5], blocks = view[6], hop = view[7]
        require((number | row | rows | col | cols | step | blocks | hop) >= 0)
        require(number < len(self.buffers) and self.places[number].base >= 0)
        require(<int64_t>rows * blocks <= MAX_SIZE and cols <= MAX_SIZE)
        cdef Place *place = &self.places[number]
        to.base, to.height, to.cols, to.blocks = place.base, rows * blocks, cols, 1
        if to.height:
            require(row + <int64_t>(rows - 1) * step < place.rows)
            require(col + <int64_t>(blocks - 1) * hop + cols <= place.cols)
            to.offset = place.offset + row * place.stride + col
            to.step, to.blocks, to.hop = step * place.stride, blocks, hop
            if not place.base:
                to.mark, to.mark_step = place.mark + row, step
        return place

    cdef int encode_view(self, view, View *to, bint written=False) except -1:
        if view is not None:
            require(not (self.locate(view, to).read_only and written))
            if to.base:
                self.read_in_place.add(to.base)
        return 0

    cdef int encode_index(self, index, Index *to, tuple row_shape=()) except -1:
        """A private copy, so that what was checked cannot change."""
        cdef const int64_t[::1] wide
        cdef int32_t *values
        cdef Py_ssize_t i
        require(index.ndim and index.shape[1:] == row_shape and index.dtype.kind in "iu")
        to.length = index.size
        if id(index) not in self.indexes:
            wide = np.ascontiguousarray(index, np.int64).reshape(-1)
            values = <int32_t *>self.allocate(to.length * sizeof(int32_t))
            for i in range(to.length):
                values[i] = <int32_t>wide[i]
                require(values[i] == wide[i])
            self.indexes[id(index)] = <uintptr_t>values
        to.values = <int32_t *><uintptr_t>self.indexes[id(index)]
        return 0

    cdef int encode_rows(self, value, View *view, Index *index) except -1:
        cdef tuple rows = fields(value, ROWS)
        require(rows[0] is not None)
        self.encode_view(rows[0], view)
        if rows[1] is not None:
            self.encode_index(rows[1], index)
            self.zeros_size = max(self.zeros_size, view.cols)
        return 0

    cdef int encode(self, primitive, Step *step) except -1:
        require(type(primitive) in KINDS)
        cdef tuple p = <tuple>primitive  # unpacking is much faster than reading fields by name
        cdef Kind kind = <Kind><int>KINDS[type(primitive)]
        cdef int n
        step.kind = kind
        self.encode_view(p[0], &step.out, True)
        if kind == PRODUCT:
            self.encode_product(p, step)
        elif kind == MAP:
            _, op, operands, alpha, accumulate = p
            step.variant, step.alpha, step.accumulate = op, alpha, bool(accumulate)
            require(len(operands) == 1 + (step.variant >= OP_ADD) + (step.variant >= OP_MUL_ADD))
            for n in range(len(operands)):
                if type(operands[n]) is VIEW:
                    self.encode_view(operands[n], &step.operands[n])
                else:
                    step.numbers[n] = operands[n]
        elif kind == REDUCE:
            _, axis, a, b, alpha, accumulate = p
            step.variant, step.alpha, step.accumulate = axis, alpha, bool(accumulate)
            self.encode_operands((a, b), step)
        elif kind == GATHER or kind == SCATTER:
            _, axis, source, index, alpha, accumulate = p
            step.variant, step.alpha, step.accumulate = axis, alpha, bool(accumulate)
            self.encode_operands((source,), step)
            self.encode_index(index, &step.index)
        elif kind == LSTM_CELL or kind == LSTM_CELL_BACKWARD:
            for n in range(len(p) - 1):  # all their fields are views, and some are added to
                self.encode_view(p[n + 1], &step.operands[n], PEEPHOLE_GRADIENT <= n < REPAIR)
        elif kind == OUTER:
            _, a, b, step.alpha = p
            step.variant = self.pair_rows  # see outer_pairs.c
            self.encode_operands((a, b), step)
        elif kind == SUM_RANGES:
            _, source, ranges, alpha, accumulate = p
            step.alpha, step.accumulate = alpha, bool(accumulate)
            self.encode_operands((source,), step)
            self.encode_index(ranges, &step.index, (2,))
        elif kind == LOOKUP:
            _, source, ids, scatter = p
            step.variant = bool(scatter)
            self.encode_operands((source, ids), step)
        elif kind == ATTEND:
            _, source, query, mix, ids = p
            step.variant = bool(mix)
            self.encode_operands((source, query, ids), step)
        elif kind == SOFTMAX:
            _, source, log = p
            step.variant = bool(log)
            self.encode_operands((source,), step)
        else:  # COMPRESS and EXPAND
            _, source, step.variant, step.limit = p
            self.encode_operands((source,), step)
        require(nnetkit_step_is_safe(step))
        cdef int64_t size = nnetkit_scratch_size(self.build.kernels, step, self.context.cache)
        self.scratch_size = max(self.scratch_size, size)
        return 0

    cdef int encode_operands(self, tuple operands, Step *step) except -1:
        cdef Py_ssize_t n
        for n in range(len(operands)):
            self.encode_view(operands[n], &step.operands[n])
        return 0

    cdef int encode_product(self, tuple p, Step *step) except -1:
        (
            _, segments, weights, transposed, alpha, accumulate,
            bias, relu, scale, offset, bypass, bypass_scale, pairs,
        ) = p
        step.variant, step.alpha, step.accumulate = bool(transposed), alpha, bool(accumulate)
        step.relu, step.bypass_scale = bool(relu), bypass_scale
        self.encode_view(bias, &step.operands[<int>BIAS])
        self.encode_view(scale, &step.operands[<int>SCALE])
        self.encode_view(offset, &step.operands[<int>OFFSET])
        if bypass is not None:
            self.encode_rows(bypass, &step.operands[<int>BYPASS], &step.index)
        cdef Segment *to = <Segment *>self.allocate(len(segments) * sizeof(Segment))
        step.segments, step.segment_count = to, len(segments)
        columns = []  # the starts and ends of the runs of weight columns that the segments meet
        for segment in segments:
            rows, to.weight_col = fields(segment, SEGMENT)
            self.encode_rows(rows, &to.view, &to.index)
            if columns and columns[len(columns) - 1] == to.weight_col:
                columns.pop()  # however a run of columns is cut, it is packed the same
            else:
                columns.append(to.weight_col)
            columns.append(<int64_t>to.weight_col + to.view.cols)
            to += 1
        if pairs is not None:
            self.encode_index(pairs, &step.pairs, (2,))
        step.multiplier = self.build.multiplier
        is_parameter = self.locate(weights, &step.operands[<int>WEIGHTS]).read_only
        if is_parameter and not (self.used_once and (weights, transposed) in self.used_once):
            self.share_packing(step, weights, tuple(columns))
        else:
            self.encode_view(weights, &step.operands[<int>WEIGHTS])
            self.find_pairs(step)
        return 0

    cdef int find_pairs(self, Step *step) except -1:
        require(nnetkit_step_is_safe(step))
        if not (self.pair_rows and step.multiplier.pairing):
            step.pairs.values = NULL
        elif not (self.fixed_pairs or step.pairs.values):
            step.lag = nnetkit_pair_lag(step)
        return 0

    cdef int share_packing(self, Step *step, weights, tuple columns) except -1:
        """Choose a parameter's number format, and the base that holds it packed for all runs."""
        buffer = self.buffers[weights[0]]
        if not (step.variant or buffer[3] in self.keep_float):
            if product_depth(step) <= MAX_NARROW_DEPTH:
                step.multiplier = self.narrow_build.multiplier
        self.find_pairs(step)
        if has_pairs(step):
            starts = [step.segments[n].weight_col for n in range(step.segment_count)]
            columns = ("pairs", step.segments[0].view.cols, *starts)
        elif step.multiplier == self.build.multiplier:
            columns = None  # float weights are packed whole
        key = (buffer, weights[1:], step.variant, columns)
        if key not in self.packings:
            base = self.packings[key] = 1 + len(self.externals) + len(self.weights)
            self.packing_steps[base] = step - self.steps
            source = step.operands[<int>WEIGHTS].base
            self.weights.append((base, key, size_when_packed(step), source))
        step.packed = self.packings[key]
        return 0

    def bind(self, int base, array):
        """Point a base at a contiguous float32 array of the right size, or at None."""
        require(0 <= base < len(self.bound))
        self.bound[base] = array
        self.context.bases[base] = NULL if array is None else <float *>address(array)

    def bind_workspace(self, scratch, zeros):
        require(scratch.size >= self.scratch_size and zeros.size >= self.zeros_size)
        self.memory += [scratch, zeros]
        self.context.scratch = <float *>address(scratch)
        self.context.zeros = <float *>address(zeros)

    def pack(self, int base):
        """Fill a base that `weights` lists from its buffer."""
        cdef const Step *step = self.steps + <Py_ssize_t>self.packing_steps[base]
        with nogil:
            pack_for_step(step, &self.context, self.context.bases[base])

    def run(self, Py_ssize_t section, double[::1] seconds=None, wanted=None, Team team=None):
        """`wanted` is a view of the arena without blocks, and which of its rows must be right."""
        if not 0 <= section < len(self.starts) - 1:
            raise IndexError(f"the plan has no section {section}")
        cdef int64_t start = self.starts[section], count = self.starts[section + 1] - start
        cdef double *times = NULL
        if seconds is not None and count:
            if seconds.shape[0] < count:
                raise IndexError(f"{count} primitives need as many times")
            times = &seconds[0]
        cdef Context context = self.context
        if team is not None:
            team.join(&context, self.scratch_size)
        cdef int32_t[::1] marks
        if wanted is not None:
            marks = self.first_marks(wanted[0], wanted[1])
            context.marks = &marks[0]
        with nogil:
            if context.marks:
                nnetkit_mark_rows(self.steps + start, count, context.marks)
            nnetkit_run(self.build.kernels, self.steps + start, count, &context, times)

    cdef first_marks(self, view, rows):
        """The marks from which demand.c starts: set only for these rows of the view."""
        cdef View place
        place.mark = place.mark_step = 0
        self.locate(view, &place)
        require(not place.base and place.blocks == 1 and len(rows) == place.height)
        marks = np.zeros(self.mark_count, np.int32)
        marks[place.mark + place.mark_step * np.flatnonzero(rows)] = INT32_MAX
        return marks
