/* Forward-backward in the log domain, on graphs that say what was spoken. */
#include "lanes.h"

typedef struct {
  int64_t states, arcs;
  const int32_t *sources, *targets, *pdfs;
  const float *costs, *final_costs;
} Graph;

/* Row t * sequences + n is frame t of sequence n. Posteriors, if any, gain `weight` times ours. */
typedef struct {
  const float *scores;
  float *posteriors;
  int64_t score_stride, posterior_stride, sequences;
  float weight;
} Outputs;

/* The graphs of several sequences side by side. Those are numbered from `first` in the outputs. */
typedef struct {
  Graph graph;
  int64_t first, count, frames;
  const int32_t *sequence_of; /* for each state, from 0 */
  const int32_t *starts, *lengths;
} Bundle;

static const double LOG_ZERO = -1e30;
static const float EXP_LIMIT = 80;

/* In doubles. */
static int64_t bundle_work_size(const Bundle *b) {
  return (b->frames + 4) * b->graph.states + 3 * b->graph.arcs + b->count;
}

typedef struct {
  double *through; /* for each arc */
  float *share;    /* likewise: its probability over that of the best arc at its state */
  float *sum;      /* for each state */
  int32_t *row;    /* for each arc, its sequence in the outputs */
} Scratch;

/* One frame for all sequences: to[s] is the log sum over the arcs that have `to_end` at s.
   `to` is left as the best arc's value, and `sum` as the factor that is missing. */
INLINE void gather_arcs(const Graph *g, const float *scores, int64_t stride, const double *from,
                        const int32_t *from_end, double *to, const int32_t *to_end,
                        const Scratch *w) {
  for (int64_t s = 0; s < g->states; s++) to[s] = LOG_ZERO, w->sum[s] = 1e-30f;
  for (int64_t a = 0; a < g->arcs; a++) {
    double value = from[from_end[a]] - g->costs[a] + scores[w->row[a] * stride + g->pdfs[a]];
    w->through[a] = value;
    to[to_end[a]] = value > to[to_end[a]] ? value : to[to_end[a]];
  }
  for (int64_t a = 0; a < g->arcs; a++) w->share[a] = (float)(w->through[a] - to[to_end[a]]);
  for (int64_t a = 0; a < g->arcs; a++) w->share[a] = limited_exp(w->share[a], EXP_LIMIT);
  for (int64_t a = 0; a < g->arcs; a++) w->sum[to_end[a]] += w->share[a];
}

INLINE double log_add(double a, double b) {
  return a < b ? b + log1p(exp(a - b)) : a + log1p(exp(b - a));
}

/* Returns the summed log probability: minus infinity if a sequence has no path. */
CLONED static double bundle_run(const Bundle *b, const Outputs *o, double *work) {
  const Graph *g = &b->graph;
  const int64_t states = g->states, arcs = g->arcs, frames = b->frames;
  double *alphas = work, *beta = alphas + (frames + 1) * states, *later = beta + states;
  double *totals = later + states, *through = totals + b->count, log_prob = 0;
  float *floats = (float *)(through + arcs), *visits = floats + arcs + states;
  const Scratch w = {through, floats, floats + arcs, (int32_t *)(visits + states)};
  for (int64_t a = 0; a < arcs; a++) w.row[a] = (int32_t)b->first + b->sequence_of[g->sources[a]];

  for (int64_t s = 0; s < states; s++) alphas[s] = beta[s] = LOG_ZERO;
  for (int64_t n = 0; n < b->count; n++) alphas[b->starts[n]] = 0, totals[n] = LOG_ZERO;
  for (int64_t t = 0; t < frames; t++) {
    double *next = alphas + (t + 1) * states;
    gather_arcs(g, o->scores + t * o->sequences * o->score_stride, o->score_stride, next - states,
                g->sources, next, g->targets, &w);
    for (int64_t s = 0; s < states; s++) next[s] += positive_log(w.sum[s]);
  }
  for (int64_t s = 0; s < states; s++) {
    const int n = b->sequence_of[s];
    totals[n] = log_add(totals[n], alphas[b->lengths[n] * states + s] - g->final_costs[s]);
  }
  for (int64_t n = 0; n < b->count; n++) log_prob += totals[n];
  if (log_prob < LOG_ZERO / 2) return -INFINITY;
  if (!o->posteriors) return log_prob;

  const unsigned mode = flush_denormals();
  for (int64_t t = frames - 1; t >= 0; t--) {
    for (int64_t s = 0; s < states; s++) {
      const int n = b->sequence_of[s];
      later[s] = b->lengths[n] == t + 1 ? fmax(-g->final_costs[s] - totals[n], LOG_ZERO) : beta[s];
    }
    gather_arcs(g, o->scores + t * o->sequences * o->score_stride, o->score_stride, later,
                g->targets, beta, g->sources, &w);
    for (int64_t s = 0; s < states; s++) {
      visits[s] = limited_exp((float)(alphas[t * states + s] + beta[s]), EXP_LIMIT);
      beta[s] += positive_log(w.sum[s]);
    }
    float *rows = o->posteriors + t * o->sequences * o->posterior_stride;
    for (int64_t a = 0; a < arcs; a++) {
      const float posterior = visits[g->sources[a]] * w.share[a];
      /* Smaller ones would turn into denormal numbers in the network's backward pass. */
      rows[w.row[a] * o->posterior_stride + g->pdfs[a]] +=
          o->weight * posterior * (posterior > 1e-12f);
    }
  }
  restore_denormals(mode);
  return log_prob;
}

/* A graph whose states are in order of time, from state 0, and whose paths run through all
   sequences in turn. Returns 0 if it is not of that form. `work` has three values per state. */
static int aligned_run(const Graph *g, const Outputs *o, int64_t frames, double *work,
                       double *log_prob) {
  double *alpha = work, *beta = alpha + g->states, total = LOG_ZERO;
  int64_t *time = (int64_t *)(beta + g->states), end = frames * o->sequences;
  for (int64_t s = 0; s < g->states; s++) alpha[s] = s ? LOG_ZERO : 0, time[s] = s ? -1 : 0;
  for (int64_t a = 0; a < g->arcs; a++) {
    const int from = g->sources[a], to = g->targets[a];
    const int64_t t = time[from], row = t % frames * o->sequences + t / frames;
    if (to <= from || t < 0 || t >= end || (time[to] >= 0 && time[to] != t + 1)) return 0;
    time[to] = t + 1;
    const double score = o->scores[row * o->score_stride + g->pdfs[a]];
    alpha[to] = log_add(alpha[to], alpha[from] - g->costs[a] + score);
  }
  for (int64_t s = 0; s < g->states; s++) {
    if (g->final_costs[s] < INFINITY && time[s] != end) return 0;
    beta[s] = fmax(-g->final_costs[s], LOG_ZERO);
    if (time[s] == end) total = log_add(total, alpha[s] + beta[s]);
  }
  *log_prob = total < LOG_ZERO / 2 ? -INFINITY : total;
  for (int64_t a = g->arcs - 1; a >= 0 && o->posteriors; a--) {
    const int from = g->sources[a];
    const int64_t row = time[from] % frames * o->sequences + time[from] / frames;
    const double rest =
        beta[g->targets[a]] - g->costs[a] + o->scores[row * o->score_stride + g->pdfs[a]];
    const double posterior = exp(alpha[from] + rest - total);
    beta[from] = log_add(beta[from], rest);
    if (posterior > 1e-12)
      o->posteriors[row * o->posterior_stride + g->pdfs[a]] += (float)(o->weight * posterior);
  }
  return 1;
}
