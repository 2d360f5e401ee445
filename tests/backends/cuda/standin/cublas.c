/* Takes cuBLAS's name and C signatures, and hands each call to Python. */
#include <stddef.h>
#include <stdint.h>

int (*handler)(int function, const int64_t *words, float alpha, float beta);

#define WORD(x) (int64_t)(intptr_t)(x)
#define PASS(function, alpha, beta, ...) handler(function, (int64_t[18]){__VA_ARGS__}, alpha, beta)

int cublasCreate_v2(void **handle) {
  static intptr_t count;
  *handle = (void *)__atomic_add_fetch(&count, 1, __ATOMIC_RELAXED);
  return 0;
}

int cublasSetStream_v2(void *handle, void *stream) {
  return PASS(0, 0, 0, WORD(handle), WORD(stream));
}

int cublasSetWorkspace_v2(void *handle, void *workspace, size_t bytes) {
  return PASS(1, 0, 0, WORD(handle), WORD(workspace), WORD(bytes));
}

int cublasGemmEx(void *handle, int transa, int transb, int m, int n, int k, const float *alpha,
                 const void *a, int a_type, int lda, const void *b, int b_type, int ldb,
                 const float *beta, void *c, int c_type, int ldc, int compute, int algorithm) {
  return PASS(2, *alpha, *beta, WORD(handle), transa, transb, m, n, k, WORD(a), a_type, lda,
              WORD(b), b_type, ldb, WORD(c), c_type, ldc, compute, algorithm);
}
