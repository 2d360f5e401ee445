// Element-wise functions, and compression.

// In the order of plan.primitives.Op.
enum Op {
  COPY, ABS, SQRT, EXP, LOG, SIGMOID, TANH, ADD, SUB, MUL, DIV, MAX, MIN, POW, GREATER, EQUAL,
  SIGMOID_SLOPE, TANH_SLOPE, MUL_ADD, WHERE
};

INLINE float apply(int op, float a, float b, float c) {
  switch (op) {
    case ABS: return fabsf(a);
    case SQRT: return sqrtf(a);
    case EXP: return expf(a);
    case LOG: return logf(a);
    case SIGMOID: return sigmoid(a);
    case TANH: return tanhf(a);
    case ADD: return a + b;
    case SUB: return a - b;
    case MUL: return a * b;
    case DIV: return a / b;
    case MAX: return larger(a, b);
    case MIN: return smaller(a, b);
    case POW: return powf(a, b);
    case GREATER: return a > b;
    case EQUAL: return a == b;
    case SIGMOID_SLOPE: return a * (1.0f - a) * b;
    case TANH_SLOPE: return (1.0f - a * a) * b;
    case MUL_ADD: return a * b + c;
    case WHERE: return a > 0.0f ? b : c;
    default: return a;
  }
}

KERNEL map(Matrix out, int op, Matrix a, Matrix b, Matrix c, float alpha, int accumulate,
           int height, int cols) {
  EACH_ROW(i, height) EACH_COL(j, cols)
    out.put(i, j, alpha * apply(op, a.at(i, j), b.at(i, j), c.at(i, j)), accumulate);
}

// One thread fills one word with codes of `bits` bits. A scale of 0 keeps only the sign.
KERNEL compress(Matrix out, Matrix source, int bits, float scale, float bottom, float top,
                int source_cols, int height, int words) {
  const int per_word = 32 / bits;
  EACH_ROW(i, height) EACH_COL(j, words) {
    unsigned word = 0;
    for (int k = 0; k < per_word && j * per_word + k < source_cols; k++) {
      const float value = source.row(i)[j * per_word + k];
      int code = value > 0.0f;
      if (scale != 0.0f && value == value)
        code = (int)rintf(fminf(fmaxf(value * scale, bottom), top));
      word |= ((unsigned)code & ((1u << bits) - 1)) << k * bits;
    }
    ((unsigned *)out.row(i))[j] = word;
  }
}

KERNEL expand(Matrix out, Matrix source, int bits, int is_signed, float scale, int height,
              int cols) {
  const int per_word = 32 / bits;
  EACH_ROW(i, height) EACH_COL(j, cols) {
    const unsigned word = ((const unsigned *)source.row(i))[j / per_word];
    int code = word >> j % per_word * bits & ((1u << bits) - 1);
    if (is_signed && code >> (bits - 1)) code -= 1 << bits;
    out.row(i)[j] = scale * code;
  }
}
