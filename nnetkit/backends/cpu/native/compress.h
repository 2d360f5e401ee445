/* Compress and Expand. The kinds are 1 int8, 2 uint8, 3 int16 and 4 uint16. */

typedef uint8_t byte_vec __attribute__((vector_size(LANES)));
typedef uint16_t short_vec __attribute__((vector_size(2 * LANES)));

static const float TOP_CODE[] = {0, INT8_MAX, UINT8_MAX, INT16_MAX, UINT16_MAX};

static void run_compress(const Step *step, const Context *context) {
  const Matrix out = matrix_of(&step->out, context), source = matrix_of(&step->in[0], context);
  const int wide = step->variant > 2, signs_only = step->limit == 0;
  const float top = TOP_CODE[step->variant], bottom = step->variant % 2 ? -top : 0;
  const float gain = signs_only ? 0 : (float)(top / step->limit);
  for (int row = 0; row < out.height; row++) {
    const float *from = row_of(&source, row);
    char *to = (char *)row_of(&out, row);
    memset(to + (out.cols - 1) * sizeof(float), 0, sizeof(float));
    EACH_VECTOR(source.cols, {
      vec x = load_n(from + j, n);
      vec scaled = clamp(choose(x == x, x * gain, splat(0)), bottom, top);
      ivec codes = signs_only ? (x > 0) & 1 : (ivec)(scaled + ROUNDER);
      short_vec shorts = __builtin_convertvector(codes, short_vec);
      byte_vec bytes = __builtin_convertvector(shorts, byte_vec);
      wide ? memcpy(to + 2 * j, &shorts, 2 * n) : memcpy(to + j, &bytes, n);
    });
  }
}

#define EXPAND_ROW(type)                                  \
  for (int64_t j = 0; j < out.cols; j++) {                \
    type code;                                            \
    memcpy(&code, from + j * sizeof code, sizeof code);   \
    to[j] = code * unit;                                  \
  }

static void run_expand(const Step *step, const Context *context) {
  const Matrix out = matrix_of(&step->out, context), source = matrix_of(&step->in[0], context);
  const float unit = step->limit ? (float)(step->limit / TOP_CODE[step->variant]) : 1;
  for (int row = 0; row < out.height; row++) {
    const char *from = (const char *)row_of(&source, row);
    float *restrict to = row_of(&out, row);
    switch (step->variant) {
      case 1: EXPAND_ROW(int8_t) break;
      case 2: EXPAND_ROW(uint8_t) break;
      case 3: EXPAND_ROW(int16_t) break;
      default: EXPAND_ROW(uint16_t)
    }
  }
}
