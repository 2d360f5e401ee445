/* Compress and Expand. The kinds are 1 int8, 2 uint8, 3 int16 and 4 uint16. */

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
      short_vec shorts = low_shorts(codes);
      byte_vec bytes = low_bytes(codes);
      wide ? memcpy(to + 2 * j, &shorts, 2 * n) : memcpy(to + j, &bytes, n);
    });
  }
}

static void run_expand(const Step *step, const Context *context) {
  const Matrix out = matrix_of(&step->out, context), source = matrix_of(&step->in[0], context);
  const int wide = step->variant > 2, sign_bit = step->variant % 2 << (wide ? 15 : 7);
  const float unit = step->limit ? (float)(step->limit / TOP_CODE[step->variant]) : 1;
  for (int row = 0; row < out.height; row++) {
    const char *from = (const char *)row_of(&source, row);
    float *to = row_of(&out, row);
    EACH_VECTOR(out.cols, {
      short_vec shorts = {0};
      byte_vec bytes = {0};
      wide ? memcpy(&shorts, from + 2 * j, 2 * n) : memcpy(&bytes, from + j, n);
      if (!wide) shorts = __builtin_convertvector(bytes, short_vec);
      ivec codes = __builtin_convertvector(shorts, ivec);
      store_n(to + j, to_floats((codes ^ sign_bit) - sign_bit) * unit, n);
    });
  }
}
