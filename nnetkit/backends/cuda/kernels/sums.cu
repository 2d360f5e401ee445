// Sums along rows and down columns, and the softmax.

// Row blockIdx.y of out gets the sum of a * b over that block's share of the rows.
KERNEL __launch_bounds__(512) sum_down(Matrix out, Matrix a, Matrix b, float alpha, int accumulate,
                                       int height, int cols) {
  const int j = blockIdx.x * 32 + threadIdx.x;
  double sum = 0;
  if (j < cols) EACH_ROW(i, height) sum += a.at(i, j) * b.at(i, j);
  sum = down(sum);
  if (j < cols && threadIdx.y == 0) out.put(blockIdx.y, j, alpha * (float)sum, accumulate);
}

// In the next two, a block takes blockDim.y whole rows. Threads past the last row see no columns.
#define OWN_ROW(i, j_end)                              \
  const int i = blockIdx.x * blockDim.y + threadIdx.y; \
  const int j_end = i < height ? cols : 0
#define ALONG(j, end) for (int j = threadIdx.x; j < (end); j += blockDim.x)

KERNEL sum_across(Matrix out, Matrix a, Matrix b, float alpha, int accumulate, int height,
                  int cols) {
  OWN_ROW(i, end);
  double sum = 0;
  ALONG(j, end) sum += a.at(i, j) * b.at(i, j);
  sum = across(sum, Add());
  if (i < height && threadIdx.x == 0) out.put(i, 0, alpha * (float)sum, accumulate);
}

KERNEL softmax(Matrix out, Matrix source, int as_log, int height, int cols) {
  OWN_ROW(i, end);
  const float *from = source.row(end ? i : 0);
  float *to = out.row(end ? i : 0);
  float top = -infinity(), total = 0.0f;
  ALONG(j, end) top = larger(top, from[j]);
  top = across(top, Larger());
  ALONG(j, end) total += expf(from[j] - top);
  total = across(total, Add());
  const float log_total = logf(total);
  ALONG(j, end) to[j] = as_log ? from[j] - top - log_total : expf(from[j] - top) / total;
}
