// Forward-backward. A block walks all the frames of one sequence in one launch; the posteriors
// are then summed for each pdf, in parallel. Row t * sequences + n is frame t of sequence n.

struct Arc {
  int source, target, pdf;
  float weight;  // a probability in the denominator, and a log probability elsewhere
};

// Arcs in groups: group g is arcs[starts[g]] up to arcs[starts[g + 1]].
struct Arcs {
  const int *starts;
  const Arc *arcs;
};
#define EACH_ARC(a, list, g) \
  for (const Arc *a = list.arcs + list.starts[g], *end = list.arcs + list.starts[(g) + 1]; a < end; a++)
#define EACH_STATE(s, first, last) for (int s = (first) + threadIdx.x; s < (last); s += blockDim.x)

KERNEL emissions(Matrix out, Matrix scores, float limit, int height, int cols) {
  EACH_ROW(i, height) EACH_COL(j, cols)
    out.row(i)[j] = expf(smaller(larger(scores.row(i)[j], -limit), limit));
}

// Leaves in `alphas` the normalized forward values of each frame, with the leak, and in `betas`,
// if it has data, the backward values of the frame after. `scales` has a row for each sequence.
KERNEL __launch_bounds__(1024)
    denominator(double *log_probs, Matrix alphas, Matrix betas, Matrix scales, Matrix emitted,
                Arcs entering, Arcs leaving, const float *initial, float leak, int states,
                int frames) {
  const int n = blockIdx.x, sequences = gridDim.x;
  double log_prob = log1p((double)leak);
  for (int t = 0; t <= frames; t++) {
    float *alpha = alphas.row(t * sequences + n), total = 0.0f;
    const int before = (t ? t - 1 : 0) * sequences + n;
    const float *earlier = alphas.row(before), *emits = emitted.row(before);
    EACH_STATE(s, 0, states) {
      float sum = t ? 0.0f : initial[s];
      if (t) EACH_ARC(a, entering, s) sum += earlier[a->source] * a->weight * emits[a->pdf];
      total += alpha[s] = sum;
    }
    total = across(total, Add());
    const float scale = 1.0f / total;
    if (threadIdx.x == 0) log_prob += log((double)total), scales.row(n)[t] = scale;
    EACH_STATE(s, 0, states) alpha[s] = alpha[s] * scale + leak * initial[s];
    __syncthreads();
  }
  if (betas.data) {
    float one = 0.0f;
    for (int t = frames; t >= 0; t--) {
      const int row = t * sequences + n, own = t < frames ? row : n;
      const float *later = betas.row(own), *emits = emitted.row(own);
      float *beta = betas.row(t ? row - sequences : n), leaked = 0.0f;
      EACH_STATE(s, 0, states) {
        float sum = t < frames ? 0.0f : 1.0f / (1.0f + leak);
        if (t < frames) EACH_ARC(a, leaving, s) sum += later[a->target] * a->weight * emits[a->pdf];
        if (t) beta[s] = sum, leaked += sum * initial[s];
        else one += sum * alphas.row(n)[s];
      }
      leaked = across(leaked, Add()) * leak;
      if (t) EACH_STATE(s, 0, states) beta[s] = (beta[s] + leaked) * scales.row(n)[t];
      __syncthreads();
    }
    one = across(one, Add());
    if (!(fabsf(one - 1.0f) < 0.1f)) log_prob = __uint_as_float(0x7fc00000u);  // precision ran out
  }
  if (threadIdx.x == 0) log_probs[n] = log_prob;
}

KERNEL denominator_posteriors(Matrix out, Matrix alphas, Matrix betas, Matrix emitted, Arcs by_pdf,
                              float weight, int height, int pdfs) {
  EACH_ROW(i, height) EACH_COL(pdf, pdfs) {
    const float *alpha = alphas.row(i), *later = betas.row(i), emits = emitted.row(i)[pdf];
    float sum = 0.0f;
    EACH_ARC(a, by_pdf, pdf) sum += later[a->target] * a->weight * emits * alpha[a->source];
    out.row(i)[pdf] = weight * sum;
  }
}

#define LOG_ZERO (-1e30)

// Values are doubles, since they grow with the frames; their differences need only floats.
INLINE double log_add(double a, double b) {
  return (a < b ? b : a) + log1pf(expf(-fabsf((float)(a - b))));
}

// A graph of its own for each sequence, whose states are first_state up to end_state of all.
struct Sequence {
  int number, length, first_state, end_state, start;
};

// In the log domain. `alphas` and `betas` have `states` values for each frame and one more row.
KERNEL numerator(double *log_probs, double *alphas, double *betas, Matrix scores,
                 const Sequence *list, Arcs entering, Arcs leaving, const float *final_costs,
                 int states, int sequences) {
  const Sequence own = list[blockIdx.x];
  const long long width = states;
  EACH_STATE(s, own.first_state, own.end_state) {
    alphas[s] = s == own.start ? 0.0 : LOG_ZERO;
    betas[own.length * width + s] = fmax(-(double)final_costs[s], LOG_ZERO);
  }
  __syncthreads();
  for (int t = 0; t < own.length; t++) {  // both directions at once, for half the barriers
    const int u = own.length - 1 - t;
    const float *early = scores.row(t * sequences + own.number);
    const float *late = scores.row(u * sequences + own.number);
    EACH_STATE(s, own.first_state, own.end_state) {
      double alpha = LOG_ZERO, beta = LOG_ZERO;
      EACH_ARC(a, entering, s)
        alpha = log_add(alpha, alphas[t * width + a->source] + a->weight + early[a->pdf]);
      EACH_ARC(a, leaving, s)
        beta = log_add(beta, betas[(u + 1) * width + a->target] + a->weight + late[a->pdf]);
      alphas[(t + 1) * width + s] = alpha;
      betas[u * width + s] = beta;
    }
    __syncthreads();
  }
  const double total = betas[own.start];
  if (threadIdx.x == 0) log_probs[blockIdx.x] = total < LOG_ZERO / 2 ? -infinity() : total;
}

// A group is the arcs of one pdf in the graph of sequence owners[group].
KERNEL numerator_posteriors(Matrix out, const double *log_probs, const double *alphas,
                            const double *betas, Matrix scores, const Sequence *list,
                            const int *owners, Arcs groups, float weight, int states,
                            int sequences, int frames, int count) {
  EACH_COL(group, count) {
    const Sequence own = list[owners[group]];
    const double total = log_probs[owners[group]];
    const int pdf = groups.arcs[groups.starts[group]].pdf;
    if (total > LOG_ZERO) EACH_ROW(t, own.length < frames ? own.length : frames) {
      const int row = t * sequences + own.number;
      const double *alpha = alphas + (long long)t * states, *later = betas + (t + 1ll) * states;
      const double rest = scores.row(row)[pdf] - total;
      float sum = 0.0f;
      EACH_ARC(a, groups, group)
        sum += expf((float)(alpha[a->source] + a->weight + later[a->target] + rest));
      out.row(row)[pdf] += weight * sum;
    }
  }
}
