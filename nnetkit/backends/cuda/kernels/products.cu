// What goes before and after cuBLAS.

// Columns `first` to `first + cols` of a packed operand. An index of -1 is a row of zeros.
struct Part {
  Matrix source;
  const int *index;
  int first, cols;
};
struct Parts {
  Part part[8];
};

enum Format { FP32, FP16, BF16 };

#ifdef __CUDA_ARCH__
INLINE unsigned short fp16_bits(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
#endif

INLINE unsigned short bf16_bits(float value) {
  const unsigned bits = __float_as_uint(value);
  return value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// Lays parts side by side in one plain matrix. blockIdx.z chooses the part.
KERNEL pack(void *out, int stride, int format, Parts parts, int height) {
  Part part = parts.part[0];
#pragma unroll  // a variable subscript would move all the parts to slow local memory
  for (int n = 1; n < 8; n++)
    if (n == blockIdx.z) part = parts.part[n];
  EACH_ROW(i, height) {
    const int row = part.index ? part.index[i] : i;
    EACH_COL(j, part.cols) {
      const float value = row < 0 ? 0.0f : part.source.row(row)[j];
      const long long place = (long long)i * stride + part.first + j;
      if (format == FP32)
        ((float *)out)[place] = value;
      else
        ((unsigned short *)out)[place] = format == FP16 ? fp16_bits(value) : bf16_bits(value);
    }
  }
}

// `sum` and `bypass` may be `out` itself. An absent bias, scale or offset is a neutral number.
KERNEL epilogue(Matrix out, Matrix sum, int accumulate, Matrix bias, int relu, Matrix scale,
                Matrix offset, Matrix bypass, const int *bypass_index, float bypass_scale,
                int height, int cols) {
  EACH_COL(j, cols) {
    const float added = bias.at(0, j), factor = scale.at(0, j), shift = offset.at(0, j);
    EACH_ROW(i, height) {
      float *place = out.row(i) + j;
      float value = sum.at(i, j);
      if (accumulate) value += *place;
      value += added;
      if (relu) value = larger(value, 0.0f);
      value = value * factor + shift;
      const int row = bypass_index ? bypass_index[i] : i;
      if (bypass.data && row >= 0) value += bypass_scale * bypass.row(row)[j];
      *place = value;
    }
  }
}
