// One stage of an optimizer's step, for all tensors at once. blockIdx.y runs over their table.

struct Trained {
    float *values, *gradient, *mean, *square;
    long long size;
    double number;  // the weight decay, the learning rate, or the factor of the step
};

enum UpdateStage { UPDATE_DECAY, UPDATE_MOMENTUM, UPDATE_ADAM, UPDATE_ADD };

// Each block also leaves its part of the new gradient's sum of squares. It has 256 threads.
KERNEL update_tensors(const Trained* table, double* squares, int stage, float keep1, float gain1,
                      float keep2, float gain2, float epsilon) {
    __shared__ double parts[256];
    const Trained t = table[blockIdx.y];
    const float number = (float)t.number;
    double total = 0;
    for (long long i = blockIdx.x * 256 + threadIdx.x; i < t.size; i += gridDim.x * 256) {
        float g = t.gradient[i];
        if (stage == UPDATE_ADD) {
            t.values[i] += g * number;
        } else if (stage == UPDATE_MOMENTUM) {
            t.gradient[i] = g = g * number + t.mean[i];
            t.mean[i] = g * keep1;
        } else if (stage == UPDATE_ADAM) {
            const float mean = t.mean[i] = t.mean[i] * keep1 + gain1 * g;
            const float square = t.square[i] = t.square[i] * keep2 + g * g * gain2;
            t.gradient[i] = g = mean / (sqrtf(square) + epsilon);
        } else if (number != 0) {
            t.gradient[i] = g = g - number * t.values[i];
        }
        total += (double)g * g;
    }
    parts[threadIdx.x] = total;
    __syncthreads();
    if (threadIdx.x) return;
    for (int part = 1; part < 256; part++) total += parts[part];
    squares[blockIdx.y * gridDim.x + blockIdx.x] = total;
}
