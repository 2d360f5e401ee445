// Enough of CUDA C++ to run the kernels' own source on the host, one block at a time.
// Threads that meet at a barrier are fibers. Blocks alternate between the two orders of their
// threads, so that a missing barrier gives a wrong result in one of them.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include <functional>
#include <utility>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static

struct Dim {
  unsigned x, y, z;
};
static Dim threadIdx, blockIdx, blockDim, gridDim;

inline float __uint_as_float(unsigned bits) { float x; return memcpy(&x, &bits, 4), x; }
inline unsigned __float_as_uint(float x) { unsigned bits; return memcpy(&bits, &x, 4), bits; }

inline unsigned short fp16_bits(float value) {
  const unsigned short sign = __float_as_uint(value) >> 16 & 0x8000;
  const double size = fabs(value);
  if (!(size < 65520)) return sign | (size != size ? 0x7e00 : 0x7c00);
  const int exponent = size < 0x1p-14 ? -14 : ilogb(size);
  return sign | (((exponent + 14) << 10) + (int)rint(ldexp(size, 10 - exponent)));
}

namespace host {

const int MAX_THREADS = 1024, STACK_BYTES = 1 << 16;

struct Fiber {
  void *place[5];
  int waits_at;  // 0 when it has ended
  unsigned shuffles;
  ucontext_t context;
};
enum { BARRIER = 1, SHUFFLE };

static Fiber fibers[MAX_THREADS], *running;
static void *scheduler[5];
static const std::function<void()> *body;
static bool diverged;

// The compiler's own jumps make no system call, as swapcontext does.
__attribute__((noipa)) static void jump(void **to) { __builtin_longjmp(to, 1); }
__attribute__((noipa)) static void switch_to(void **to, void **from) {
  if (!__builtin_setjmp(from)) jump(to);
}

static void pause_at(int kind) {
  if (!running) return void(diverged = true);
  running->waits_at = kind;
  switch_to(scheduler, running->place);
}

static void fiber_main() {
  for (;;) (*body)(), pause_at(0);
}

static void select_thread(unsigned n) {
  threadIdx = {n % blockDim.x, n / blockDim.x % blockDim.y, n / blockDim.x / blockDim.y};
}

__attribute__((noipa)) static void start(Fiber *fiber) {
  getcontext(&fiber->context);
  fiber->context.uc_stack = {malloc(STACK_BYTES), 0, STACK_BYTES};
  makecontext(&fiber->context, fiber_main, 0);
  if (!__builtin_setjmp(scheduler)) setcontext(&fiber->context);
}

static void resume(unsigned n) {
  select_thread(n);
  running = fibers + n;
  if (running->context.uc_stack.ss_sp) switch_to(running->place, scheduler);
  else start(running);
  running = nullptr;
}

// A warp runs on alone until it reaches a barrier, so that shuffles do not order the warps.
static void run_warp(unsigned first, unsigned count, bool backwards, bool first_has_run) {
  do {
    for (unsigned k = first_has_run; k < count; k++) resume(first + (backwards ? count - 1 - k : k));
    first_has_run = false;
    for (unsigned k = 0; k < count; k++)
      diverged |= fibers[first + k].waits_at != fibers[first].waits_at;
  } while (fibers[first].waits_at == SHUFFLE && !diverged);
}

static void run_block(bool backwards) {
  const unsigned count = blockDim.x * blockDim.y * blockDim.z, warps = (count + 31) / 32;
  const unsigned leader = backwards ? count - 1 : 0;
  resume(leader);
  if (!fibers[leader].waits_at) {
    for (unsigned k = 1; k < count; k++) select_thread(backwards ? leader - k : k), (*body)();
    return;
  }
  for (bool has_run = true; !diverged && (has_run || fibers[0].waits_at);) {
    for (unsigned w = 0; w < warps; w++, has_run = false) {
      const unsigned first = 32 * (backwards ? warps - 1 - w : w);
      run_warp(first, count - first < 32 ? count - first : 32, backwards, has_run);
    }
    for (unsigned k = 0; k < count; k++) diverged |= fibers[k].waits_at != fibers[0].waits_at;
  }
  for (unsigned k = 0; k < count; k++) fibers[k].shuffles = 0;
}

static void run_grid(const unsigned *sizes, const std::function<void()> &kernel) {
  static unsigned blocks_so_far;
  gridDim = {sizes[0], sizes[1], sizes[2]}, blockDim = {sizes[3], sizes[4], sizes[5]};
  body = &kernel;
  for (unsigned n = gridDim.x * gridDim.y * gridDim.z; n--;) {
    blockIdx = {n % gridDim.x, n / gridDim.x % gridDim.y, n / gridDim.x / gridDim.y};
    run_block(blocks_so_far++ % 2);
    if (diverged) fputs("threads of one block missed each other at a barrier\n", stderr), abort();
  }
}

template <class T> T read(const char *bytes) {
  T value;
  return memcpy(&value, bytes, sizeof value), value;
}

// Each argument is a letter for its kind, and its size.
template <class T> void describe(char *&out) {
  const char kind = std::is_floating_point_v<T> ? 'f' : std::is_integral_v<T> ? 'i'
                    : std::is_pointer_v<T>      ? 'u' : 'V';
  out += sprintf(out, "%c%zu ", kind, sizeof(T));
}

template <class... T, size_t... N>
void launch(void (*kernel)(T...), const unsigned *sizes, const char **values,
            std::index_sequence<N...>) {
  run_grid(sizes, std::bind(kernel, read<T>(values[N])...));
}

template <class... T>
void enter(void (*kernel)(T...), const unsigned *sizes, const char **values, char *signature) {
  if (signature) (describe<T>(signature), ...);
  else launch(kernel, sizes, values, std::index_sequence_for<T...>());
}

}  // namespace host

inline void __syncthreads() { host::pause_at(host::BARRIER); }

template <class T> T __shfl_xor_sync(unsigned, T value, int distance) {
  static T offered[2][host::MAX_THREADS];
  const unsigned own = host::running - host::fibers, turn = host::running->shuffles++ % 2;
  offered[turn][own] = value;
  host::pause_at(host::SHUFFLE);
  return offered[turn][own ^ distance];
}

#define EXPORT(name)                                                                     \
  extern "C" void host_##name(const unsigned *sizes, const char **values, char *signature) { \
    host::enter(name, sizes, values, signature);                                         \
  }
