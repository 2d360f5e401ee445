/* Forward-backward on LF-MMI's denominator graph, with one sequence in each lane. */
#include "lanes.h"

typedef struct {
  int32_t state, pdf; /* the state at its other end */
  float probability;
} Arc;

typedef struct {
  int32_t states, pdfs;
  const int32_t *in_starts, *out_starts; /* each state's arcs in the two lists */
  const Arc *in_arcs, *out_arcs;
  const float *initial;
  float leak; /* the chance of a jump from any state to the initial distribution */
} Denominator;

/* Up to LANES sequences, whose frames are `step` floats apart and whose rows `stride`. */
typedef struct {
  float *data;
  int64_t step, stride;
} Frames;

static const float LOG_LIMIT = 30;

/* In vectors. */
static int64_t denominator_work_size(const Denominator *g, int64_t frames) {
  return (frames + 1) * ((int64_t)g->states + g->pdfs + 1) + 2 * (int64_t)g->states;
}

INLINE void read_frame(const Denominator *g, const Frames *x, int t, int count, Lanes *to) {
  const float *from = x->data + t * x->step;
  float *flat = (float *)to;
  if (count < LANES) memset(to, 0, g->pdfs * sizeof(Lanes));
  for (int64_t p = 0; p < g->pdfs; p++)
    for (int n = 0; n < count; n++) flat[p * LANES + n] = from[n * x->stride + p];
  for (int64_t i = 0; i < (int64_t)g->pdfs * LANES; i++) flat[i] = limited_exp(flat[i], LOG_LIMIT);
}

INLINE void write_frame(const Denominator *g, const Frames *out, int t, int count, float weight,
                        const Lanes *from) {
  for (int n = 0; n < count; n++) {
    float *to = out->data + t * out->step + n * out->stride;
    for (int64_t p = 0; p < g->pdfs; p++) to[p] = weight * ((const float *)from)[p * LANES + n];
  }
}

INLINE void advance(const Denominator *g, const Lanes *alpha, const Lanes *emitted, Lanes *next) {
  for (int s = 0; s < g->states; s++) {
    Lanes sum = {0};
    for (const Arc *a = g->in_arcs + g->in_starts[s]; a < g->in_arcs + g->in_starts[s + 1]; a++)
      sum += alpha[a->state] * a->probability * emitted[a->pdf];
    next[s] = sum;
  }
}

INLINE void retreat(const Denominator *g, const Lanes *alpha, const Lanes *emitted,
                    const Lanes *later, Lanes *beta, Lanes *occupancy) {
  memset(occupancy, 0, g->pdfs * sizeof(Lanes));
  for (int s = 0; s < g->states; s++) {
    const Arc *end = g->out_arcs + g->out_starts[s + 1];
    Lanes sum = {0}, here = alpha[s];
    for (const Arc *a = g->out_arcs + g->out_starts[s]; a < end; a++) {
      Lanes through = later[a->state] * a->probability * emitted[a->pdf];
      sum += through;
      occupancy[a->pdf] += through * here;
    }
    beta[s] = sum;
  }
}

/* Returns the summed log probability, or NaN where precision ran out. Unless `deriv` has no data,
   it is set to `weight` times the posteriors. `work` is aligned. */
CLONED static double denominator_run(const Denominator *g, const Frames *x, const Frames *deriv,
                                     int frames, int count, float weight, Lanes *work) {
  const int64_t states = g->states, pdfs = g->pdfs;
  Lanes *alphas = work, *emitted = alphas + (frames + 1) * states;
  Lanes *occupancy = emitted + frames * pdfs, *scales = occupancy + pdfs;
  Lanes *beta = scales + frames + 1, *later = beta + states;
  const unsigned mode = flush_denormals();
  double log_prob = count * log1p(g->leak);

  for (int s = 0; s < states; s++) alphas[s] = (Lanes){0} + g->initial[s];
  for (int t = 0; t <= frames; t++) {
    Lanes *alpha = alphas + t * states, total = {0};
    for (int s = 0; s < states; s++) total += alpha[s];
    for (int n = 0; n < count; n++) log_prob += log(total[n]);
    const Lanes scale = scales[t] = 1 / total;
    for (int s = 0; s < states; s++) alpha[s] = alpha[s] * scale + g->leak * g->initial[s];
    if (t == frames) break;
    read_frame(g, x, t, count, emitted + t * pdfs);
    advance(g, alpha, emitted + t * pdfs, alpha + states);
  }

  if (deriv->data) {
    for (int s = 0; s < states; s++) beta[s] = (Lanes){0} + 1 / (1 + g->leak);
    for (int t = frames - 1; t >= 0; t--) {
      Lanes leaked = {0};
      for (int s = 0; s < states; s++) leaked += beta[s] * g->initial[s];
      for (int s = 0; s < states; s++) later[s] = (beta[s] + leaked * g->leak) * scales[t + 1];
      retreat(g, alphas + t * states, emitted + t * pdfs, later, beta, occupancy);
      write_frame(g, deriv, t, count, weight, occupancy);
    }
    Lanes one = {0};
    for (int s = 0; s < states; s++) one += alphas[s] * beta[s];
    for (int n = 0; n < count; n++)
      if (!(fabsf(one[n] - 1) < 0.1f)) log_prob = NAN;
  }
  restore_denormals(mode);
  return log_prob;
}
