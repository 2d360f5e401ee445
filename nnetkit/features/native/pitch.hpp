// The inner loops of the pitch tracker: correlations, and the Viterbi search over lags.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <deque>
#include <vector>

#include "clones.h"

namespace pitch {

constexpr int kLanes = 8;
typedef float Floats __attribute__((vector_size(4 * kLanes), aligned(4), may_alias));

inline int whole_vectors(int count) { return (count + kLanes - 1) / kLanes * kLanes; }

struct Framing {
    int length, shift;  // in samples
    int first_lag, last_lag;
    float preemphasis;
};

// Copies `size` samples from `start` on, less the mean of the frame. Outside the signal are zeros.
inline void cut_window(const Framing &framing, const float *signal, int64_t signal_size,
                       int64_t start, int size, float *window) {
    const int begin = std::clamp<int64_t>(-start, 0, size);
    const int end = std::clamp<int64_t>(signal_size - start, begin, size);
    std::fill(window, window + size, 0.0f);
    for (int i = begin; i < end; i++) window[i] = signal[start + i];
    if (framing.preemphasis != 0)
        for (int i = end - 1; i >= begin; i--)
            window[i] -= framing.preemphasis * window[std::max(i - 1, begin)];
    double sum = 0;
    for (int i = 0; i < framing.length; i++) sum += window[i];
    const float mean = sum / framing.length;
    for (int i = 0; i < size; i++) window[i] -= mean;
}

// For each frame and lag: the product of the frame with the one that is `lag` samples later, and
// the product of their two energies.
CLONED static void correlate(const Framing &framing, const float *signal, int64_t signal_size,
                             int64_t start, int64_t num_frames, float *products, float *energies) {
    const int length = framing.length, num_lags = framing.last_lag - framing.first_lag + 1;
    constexpr int kSums = 5;  // vectors of lags that are summed side by side
    std::vector<float> window(length + framing.last_lag + kSums * kLanes);
    for (int64_t frame = 0; frame < num_frames; frame++, start += framing.shift) {
        cut_window(framing, signal, signal_size, start, length + framing.last_lag, window.data());
        for (int column = 0; column < num_lags; column += kSums * kLanes) {
            const float *later = &window[framing.first_lag + column];
            Floats product[kSums] = {}, later_energy[kSums] = {};
            float energy = 0;
            for (int i = 0; i < length; i++) {
                energy += window[i] * window[i];
                for (int k = 0; k < kSums; k++) {
                    const Floats samples = *(const Floats *)(later + i + k * kLanes);
                    product[k] += window[i] * samples;
                    later_energy[k] += samples * samples;
                }
            }
            const int64_t out = frame * num_lags + column;
            for (int i = 0; i < std::min(kSums * kLanes, num_lags - column); i++) {
                products[out + i] = product[i / kLanes][i % kLanes];
                energies[out + i] = energy * later_energy[i / kLanes][i % kLanes];
            }
        }
    }
}

// For each state, the least of previous[from] + step_cost * (from - state)^2, and its `from`.
//
// The best `from` never falls as the state rises. So every 64th state is solved first, then every
// 8th between those, then the rest, each looking only between the answers of its neighbours.
// A vector's lanes hold eight states.
CLONED static void best_predecessors(const float *previous, int num_states, float step_cost,
                                     float *costs, int16_t *predecessors) {
    const Floats lanes = {0, 1, 2, 3, 4, 5, 6, 7}, zero = {};
    int widest = 1;
    while (widest * kLanes < num_states) widest *= kLanes;
    for (int stride = widest; stride >= 1; stride /= kLanes) {
        for (int first = 0; first < num_states; first += stride * kLanes) {
            const int next = first + stride * kLanes;
            const int left = stride == widest ? 0 : predecessors[first];
            const int right = next < num_states ? predecessors[next] : num_states - 1;
            const int low = std::min(left, right), high = std::max(left, right);  // for rounding
            Floats distance = (float)(low - first) - lanes * (float)stride;
            Floats best = zero + INFINITY, best_distance = distance;
            for (int from = low; from <= high; from++, distance += 1) {
                const Floats cost = distance * distance * step_cost + previous[from];
                best_distance = cost < best ? distance : best_distance;
                best = cost < best ? cost : best;
            }
            for (int lane = 0, state = first; lane < kLanes && state < num_states; lane++) {
                costs[state] = best[lane];
                predecessors[state] = state + (int)best_distance[lane];
                state += stride;
            }
        }
    }
}

// The states of the search are lags in a geometric series. Correlations are measured at whole
// samples and interpolated for them, so a vector of states needs only a narrow band of those.
struct Lags {
    int num_states = 0, num_measured = 0;
    std::vector<float> seconds;
    std::vector<float> weights;  // num_measured rows, each padded to whole vectors
    std::vector<int> band_begin, band_end;

    void assign(const float *lag_seconds, int states, const float *interpolation, int measured) {
        num_states = states, num_measured = measured;
        const int width = whole_vectors(states);
        seconds.assign(lag_seconds, lag_seconds + states);
        seconds.resize(width);
        weights.assign((size_t)measured * width, 0);
        band_begin.assign(width / kLanes, measured);
        band_end.assign(width / kLanes, 0);
        for (int row = 0; row < measured; row++)
            for (int state = 0; state < states; state++)
                if (const float weight = interpolation[(size_t)row * states + state]) {
                    weights[(size_t)row * width + state] = weight;
                    band_begin[state / kLanes] = std::min(band_begin[state / kLanes], row);
                    band_end[state / kLanes] = row + 1;
                }
    }

    float interpolated(const float *nccf, int state) const {
        float sum = 0;
        for (int row = band_begin[state / kLanes]; row < band_end[state / kLanes]; row++)
            sum += nccf[row] * weights[row * seconds.size() + state];
        return sum;
    }
};

// A state costs 1 - nccf * (1 - soft_min_f0 * lag), which favours the higher of two octaves.
// Afterwards the least cost is subtracted, so that floats stay exact enough.
CLONED static void add_frame_costs(const Lags &lags, const float *measured, float soft_min_f0,
                                   float *costs) {
    const size_t width = lags.seconds.size();
    std::fill(costs + lags.num_states, costs + width, INFINITY);
    Floats least = Floats{} + INFINITY;
    for (size_t first = 0; first < width; first += kLanes) {
        Floats nccf = {}, *cost = (Floats *)(costs + first);
        for (int row = lags.band_begin[first / kLanes]; row < lags.band_end[first / kLanes]; row++)
            nccf += measured[row] * *(const Floats *)&lags.weights[row * width + first];
        *cost += (1 - nccf) + soft_min_f0 * nccf * *(const Floats *)&lags.seconds[first];
        least = *cost < least ? *cost : least;
    }
    float lowest = INFINITY;
    for (int lane = 0; lane < kLanes; lane++) lowest = std::min(lowest, (float)least[lane]);
    for (int state = 0; state < lags.num_states; state++) costs[state] -= lowest;
}

// The Viterbi search of one signal. It holds the frames that have not been dropped.
class Search {
  public:
    Search(const Lags &lags, float soft_min_f0, float step_cost)
        : lags_(lags), soft_min_f0_(soft_min_f0), step_cost_(step_cost),
          costs_(lags.seconds.size()), next_costs_(costs_) {}

    int64_t size() const { return frames_.size(); }

    // Both are measured at whole lags. The first, with ballast, decides the path.
    void add_frame(const float *search_nccf, const float *output_nccf) {
        frames_.push_back({std::vector<int16_t>(lags_.num_states),
                           {output_nccf, output_nccf + lags_.num_measured}});
        advance(search_nccf, frames_.back());
    }

    // Starts again, with a new row of `search_nccf` for each frame.
    void redo(const float *search_nccf) {
        std::fill(costs_.begin(), costs_.end(), 0.0f);
        for (Frame &frame : frames_) {
            advance(search_nccf, frame);
            search_nccf += lags_.num_measured;
        }
    }

    // Writes (NCCF, pitch) for the last `count` frames of the best path.
    void trace_back(int64_t count, float *out) const {
        const auto costs = costs_.begin();
        int state = std::min_element(costs, costs + lags_.num_states) - costs;
        for (auto frame = frames_.rbegin(); count-- > 0; ++frame) {
            out[2 * count] = lags_.interpolated(frame->nccf.data(), state);
            out[2 * count + 1] = 1.0 / lags_.seconds[state];
            state = frame->predecessors[state];
        }
    }

    // How many frames back, up to `most`, the paths from all states have not yet merged.
    int count_undecided(int most) const {
        int lowest = 0, highest = lags_.num_states - 1, count = 0;
        for (auto frame = frames_.rbegin(); frame != frames_.rend() && count < most; ++frame) {
            lowest = frame->predecessors[lowest], highest = frame->predecessors[highest];
            if (lowest == highest) break;
            count++;
        }
        return count;
    }

    void keep_last(int64_t count) {
        while (size() > count) frames_.pop_front();
    }

  private:
    struct Frame {
        std::vector<int16_t> predecessors;
        std::vector<float> nccf;
    };

    void advance(const float *search_nccf, Frame &frame) {
        best_predecessors(costs_.data(), lags_.num_states, step_cost_, next_costs_.data(),
                          frame.predecessors.data());
        add_frame_costs(lags_, search_nccf, soft_min_f0_, next_costs_.data());
        costs_.swap(next_costs_);
    }

    const Lags &lags_;
    const float soft_min_f0_, step_cost_;
    std::vector<float> costs_, next_costs_;
    std::deque<Frame> frames_;
};

}  // namespace pitch
