// What all kernels share. They include no header, so NVRTC needs no CUDA toolkit.
// Every thread of a block reaches every barrier and shuffle, and no sum uses atomics, so results
// repeat bit for bit.

#define KERNEL extern "C" __global__ void
#define INLINE __device__ __forceinline__

// Threads are laid out with x along a row, and any grid covers any shape.
#define EACH_ROW(i, height) \
  for (int i = blockIdx.y * blockDim.y + threadIdx.y; i < (height); i += gridDim.y * blockDim.y)
#define EACH_COL(j, cols) \
  for (int j = blockIdx.x * blockDim.x + threadIdx.x; j < (cols); j += gridDim.x * blockDim.x)

// A view. Without `data`, every element is `number`. A step of 0 broadcasts.
struct Matrix {
  float *data;
  long long step, hop;
  int blocks, col_step;
  float number;
  int padding;

  INLINE float *row(int i) const {
    return blocks == 1 ? data + i * step : data + i / blocks * step + i % blocks * hop;
  }
  INLINE float at(int i, int j) const { return data ? row(i)[j * col_step] : number; }
  INLINE void put(int i, int j, float value, int accumulate) const {
    float *place = row(i) + j;
    *place = accumulate ? *place + value : value;
  }
};

INLINE float infinity() { return __uint_as_float(0x7f800000u); }
INLINE float sigmoid(float x) { return 1.0f / (1.0f + expf(-x)); }

// Unlike fmaxf and fminf, these keep NaN.
INLINE float larger(float a, float b) { return a > b || a != a ? a : b; }
INLINE float smaller(float a, float b) { return a < b || a != a ? a : b; }

struct Add {
  template <class T> INLINE T operator()(T a, T b) const { return a + b; }
};
struct Larger {
  INLINE float operator()(float a, float b) const { return larger(a, b); }
};

// Combines the values of the threads that share threadIdx.y, and gives each the result.
// blockDim.x is a multiple of 32.
template <class T, class Combine> INLINE T across(T value, Combine combine) {
  __shared__ T of_warp[32];
  for (int distance = 16; distance; distance /= 2)
    value = combine(value, __shfl_xor_sync(0xffffffffu, value, distance));
  const int warps = blockDim.x / 32;
  if (warps == 1) return value;
  T *own = of_warp + threadIdx.y * warps;
  if (threadIdx.x % 32 == 0) own[threadIdx.x / 32] = value;
  __syncthreads();
  value = own[0];
  for (int warp = 1; warp < warps; warp++) value = combine(value, own[warp]);
  __syncthreads();
  return value;
}

// The sum over the threads that share threadIdx.x, for the one with y = 0. Blocks are 32 x 16.
template <class T> INLINE T down(T value) {
  __shared__ T parts[16][32];
  parts[threadIdx.y][threadIdx.x] = value;
  __syncthreads();
  if (threadIdx.y == 0)
    for (int y = 1; y < 16; y++) value += parts[y][threadIdx.x];
  __syncthreads();
  return value;
}
