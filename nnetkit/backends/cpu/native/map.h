/* Map: one loop for each function, with broadcasting. */

/* Powers that normalization uses, which need no logarithm. */
enum { OP_SQUARE = OPS, OP_INVERSE, OP_INVERSE_SQRT };

INLINE vec apply(int op, vec a, vec b, vec c) {
  switch (op) {
    case OP_ABS: return absolute(a);
    case OP_SQRT: return square_root(a);
    case OP_EXP: return exponential(a);
    case OP_LOG: return logarithm(a);
    case OP_SIGMOID: return sigmoid(a);
    case OP_TANH: return hyperbolic_tangent(a);
    case OP_ADD: return a + b;
    case OP_SUB: return a - b;
    case OP_MUL: return a * b;
    case OP_DIV: return a / b;
    case OP_MAX: return choose(b != b, b, larger(b, a));
    case OP_MIN: return choose(b != b, b, smaller(b, a));
    case OP_POW: return power(a, b);
    case OP_GREATER: return choose(a > b, splat(1), splat(0));
    case OP_EQUAL: return choose(a == b, splat(1), splat(0));
    case OP_SIGMOID_SLOPE: return a * (1 - a) * b;
    case OP_TANH_SLOPE: return (1 - a * a) * b;
    case OP_MUL_ADD: return mul_add(a, b, c);
    case OP_WHERE: return choose(a > 0, b, c);
    case OP_SQUARE: return a * a;
    case OP_INVERSE: return 1 / a;
    case OP_INVERSE_SQRT: return 1 / square_root(a);
    default: return a;
  }
}

INLINE void map_rows(int op, const Step *step, const Matrix *out, const Matrix *operands) {
  const int arity = op >= OPS ? 1 : 1 + (op >= OP_ADD) + (op >= OP_MUL_ADD);
  const float alpha = step->alpha;
  const int accumulate = step->accumulate, cols = out->cols;
  Cursor outs = cursor_at(out, 0), cursors[3];
  int64_t moves[3]; /* masks the column: 0 for an operand that is broadcast along the row */
  float repeated[3][LANES];
  UNROLLED for (int k = 0; k < arity; k++) {
    cursors[k] = cursor_at(&operands[k], 0);
    moves[k] = operands[k].cols == cols ? -1 : 0;
  }
  for (int row = 0; row < out->height; row++) {
    float *to = next_row(&outs);
    const float *from[3];
    UNROLLED for (int k = 0; k < arity; k++) {
      from[k] = next_row(&cursors[k]);
      if (!moves[k]) store(repeated[k], splat(*from[k])), from[k] = repeated[k];
    }
    EACH_VECTOR(cols, {
      vec x[3] = {{0}};
      UNROLLED for (int k = 0; k < arity; k++) x[k] = load_n(from[k] + (j & moves[k]), n);
      put(to + j, apply(op, x[0], x[1], x[2]), n, alpha, accumulate);
    });
  }
}

static int simplest_op(const Step *step) {
  if (step->variant != OP_POW || step->in[1].blocks) return step->variant;
  float exponent = step->numbers[1];
  return exponent == 2       ? OP_SQUARE
         : exponent == 1     ? OP_COPY
         : exponent == 0.5f  ? OP_SQRT
         : exponent == -0.5f ? OP_INVERSE_SQRT
         : exponent == -1    ? OP_INVERSE
                             : OP_POW;
}

static void run_map(const Step *step, const Context *context) {
  Matrix out = matrix_of(&step->out, context), operands[3];
  for (int k = 0; k < 3; k++) {
    operands[k] = matrix_of(&step->in[k], context);
    if (!operands[k].data) operands[k] = plain_matrix((float *)&step->numbers[k], 1, 1, 0);
    if (operands[k].height == 1) operands[k].step = operands[k].hop = 0;
  }
#define CASE(op) \
  case op: map_rows(op, step, &out, operands); break;
  switch (simplest_op(step)) {
    CASE(OP_COPY) CASE(OP_ABS) CASE(OP_SQRT) CASE(OP_EXP) CASE(OP_LOG) CASE(OP_SIGMOID)
    CASE(OP_TANH) CASE(OP_ADD) CASE(OP_SUB) CASE(OP_MUL) CASE(OP_DIV) CASE(OP_MAX) CASE(OP_MIN)
    CASE(OP_POW) CASE(OP_GREATER) CASE(OP_EQUAL) CASE(OP_SIGMOID_SLOPE) CASE(OP_TANH_SLOPE)
    CASE(OP_MUL_ADD) CASE(OP_WHERE) CASE(OP_SQUARE) CASE(OP_INVERSE) CASE(OP_INVERSE_SQRT)
  }
#undef CASE
}
