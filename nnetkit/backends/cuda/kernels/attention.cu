// Products of each row with a memory of its own, which is `count` vectors of `width` side by side.

INLINE const float *memory_of(const Matrix &source, const Matrix &ids, int memories, int i) {
  const int k = ids.data ? row_named(*ids.row(i), memories) : i;
  return k < 0 ? nullptr : source.row(k);
}

// A block takes blockDim.y of all the scores, each with the threads of one y.
KERNEL attend_scores(Matrix out, Matrix source, Matrix query, Matrix ids, int memories, int height,
                     int count, int width) {
  const long long score = (long long)blockIdx.x * blockDim.y + threadIdx.y;
  const bool exists = score < (long long)height * count;
  const int i = score / count, v = score % count;
  const float *memory = exists ? memory_of(source, ids, memories, i) : nullptr;
  float sum = 0.0f;
  if (memory) ALONG(j, width) sum += memory[v * width + j] * query.row(i)[j];
  sum = across(sum, Add());
  if (exists && threadIdx.x == 0) out.row(i)[v] = sum;
}

KERNEL attend_mix(Matrix out, Matrix source, Matrix query, Matrix ids, int memories, int count,
                  int height, int width) {
  EACH_ROW(i, height) {
    const float *memory = memory_of(source, ids, memories, i), *weights = query.row(i);
    EACH_COL(j, width) {
      float sum = 0.0f;
      if (memory)
        for (int v = 0; v < count; v++) sum += weights[v] * memory[v * width + j];
      out.row(i)[j] = sum;
    }
  }
}
