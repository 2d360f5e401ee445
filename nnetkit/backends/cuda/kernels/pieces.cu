// Work on many small matrices in one launch. The grid's last axis runs over a table of them.

struct Piece {
    float* target;
    long long target_step, rows, cols;
    const float* source;
    long long source_step, source_col_step, source_rows, first;
};

// Fills each target with its source's rows from `first` on. Edge rows repeat beyond the ends.
KERNEL copy_pieces(const Piece* table) {
    const Piece piece = table[blockIdx.z];
    const long long col = blockIdx.x * blockDim.x + threadIdx.x, last = piece.source_rows - 1;
    if (col >= piece.cols) return;
    const float* source = piece.source + col * piece.source_col_step;
    const long long stride = gridDim.y * blockDim.y;
    for (long long row = blockIdx.y * blockDim.y + threadIdx.y; row < piece.rows; row += stride) {
        long long from = piece.first + row;
        from = from < 0 ? 0 : from > last ? last : from;
        piece.target[row * piece.target_step + col] = source[from * piece.source_step];
    }
}

// Each target is a row: a count, the sums of columns, and those of their squares. It starts
// afresh where `first` is 0. Blocks are 32 x 16.
KERNEL __launch_bounds__(512) pool_pieces(const Piece* table) {
    __shared__ float parts[2][16][32];
    const Piece piece = table[blockIdx.z];
    const long long col = blockIdx.x * 32 + threadIdx.x, dim = piece.cols / 2;
    float sum = 0, squares = 0;
    for (long long row = threadIdx.y; col < dim && row < piece.source_rows; row += 16) {
        const float value = piece.source[row * piece.source_step + col * piece.source_col_step];
        sum += value;
        squares += value * value;
    }
    parts[0][threadIdx.y][threadIdx.x] = sum;
    parts[1][threadIdx.y][threadIdx.x] = squares;
    __syncthreads();
    if (col >= dim || threadIdx.y > 1) return;
    float* out = piece.target + 1 + threadIdx.y * dim + col;
    double total = piece.first ? *out : 0;
    for (int part = 0; part < 16; part++) total += parts[threadIdx.y][part][threadIdx.x];
    *out = (float)total;
    if (col == 0 && threadIdx.y == 0) *piece.target = (float)(piece.first + piece.source_rows);
}
