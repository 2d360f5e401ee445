// G, arranged to tell quickly what it costs to go on with any word of a set.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "frame_scores.h"
#include "large_array.h"
#include "layout.h"

struct Interval {
    int32_t begin, end;
};

// The place of the first item for which `is_before` is false. It halves without a branch, since
// each comparison is a coin toss. That also lets the CPU overlap several searches.
template <class Item, class IsBefore>
uint32_t count_before(const Item *items, uint32_t count, IsBefore is_before) {
    uint32_t first = 0;
    for (; count > 1; count -= count / 2)
        first += count / 2 & -uint32_t(is_before(items[first + count / 2 - 1]));
    return first + (count && is_before(items[first]));
}

// Word labels, as intervals in rising order.
struct WordSet {
    const Interval *intervals;
    uint32_t size;
    const uint64_t *bits;  // the same words, for a set of many intervals; else null

    bool contains(int32_t word) const {
        if (bits) {
            uint32_t bit = std::min(word, intervals[size - 1].end);
            return bits[bit / 64] >> bit % 64 & 1;
        }
        if (!size) return false;
        auto ends_before = [word](const Interval &each) { return each.end <= word; };
        const Interval &nearest = intervals[count_before(intervals, size - 1, ends_before)];
        return (nearest.begin <= word) & (word < nearest.end);
    }
};

// What G can do from one state with a set of words.
struct Lookahead {
    float cost;        // of all those arcs together; infinite if there is none
    int32_t only_arc;  // the arc's number if there is just one, else -1
};

class Grammar {
  public:
    // `fst` is in the const layout, with each state's arcs sorted by input label.
    explicit Grammar(FstView fst)
        : fst_(fst),
          arcs_(fst.arcs_of(fst.states[0])),
          labels_(end_arc(fst.num_states - 1)),
          running_sums_(end_arc(fst.num_states - 1) + fst.num_states) {
        double highest_sum = 1;
        for (int32_t g = 0; g < fst.num_states; ++g) {
            double sum = sums_of(g)[first_word_arc(g)] = 0;
            for (uint32_t arc = first_word_arc(g); arc < end_arc(g); ++arc) {
                labels_[arc] = arcs_[arc].input;
                sums_of(g)[arc + 1] = sum += probability(arc);
            }
            highest_sum = std::max(highest_sum, sum);
            lowest_lookahead = std::min<float>(lowest_lookahead, float(state(g).final_cost));
            if (state(g).num_arcs > state(unigram_state_).num_arcs) unigram_state_ = g;
        }
        lowest_lookahead = std::min<float>(lowest_lookahead, -std::log(highest_sum));
        index_unigram_state();
    }

    float lowest_lookahead = 0;  // below 0 only where probabilities sum to more than 1

    int32_t start() const { return fst_.start; }
    int32_t unigram_state() const { return unigram_state_; }
    int64_t num_states() const { return fst_.num_states; }
    const FstState &state(int32_t number) const { return fst_.states[number]; }
    const FstArc &arc(uint32_t number) const { return arcs_[number]; }
    int32_t label(uint32_t word_arc) const { return labels_[word_arc]; }
    uint32_t first_word_arc(int32_t g) const {
        return state(g).first_arc + state(g).input_epsilons;
    }
    uint32_t end_arc(int32_t g) const { return state(g).first_arc + state(g).num_arcs; }

    // The first word arc of state g whose label is at least `word`.
    uint32_t seek(int32_t g, int32_t word) const {
        if (g == unigram_state_ && uint32_t(word) < unigram_arc_.size()) return unigram_arc_[word];
        auto is_lower = [word](int32_t label) { return label < word; };
        const uint32_t first = first_word_arc(g);
        return first + count_before(&labels_[first], end_arc(g) - first, is_lower);
    }

    // The same as OpenFst's lookahead matcher gives, so that a beam prunes as it does in Kaldi.
    Lookahead look_ahead(int32_t g, WordSet words, int32_t final_label) const {
        const uint32_t first = first_word_arc(g), end = end_arc(g);
        const double *sums = sums_of(g);
        double sum = 0;
        uint32_t num_found = 0, sum_of_numbers = 0;  // which, of one arc, is its number
        auto add_arcs = [&](uint32_t from, uint32_t to) {
            sum += sums[to] - sums[from];
            num_found += to - from;
            sum_of_numbers += (to - from) * from;
        };
        // Go through the shorter list, and look each item up in the other.
        if (end - first < (words.bits ? 10 : 2) * words.size) {
            for (uint32_t arc = first; arc < end; ++arc)
                add_arcs(arc, arc + words.contains(labels_[arc]));
        } else {
            for (uint32_t each = 0; each < words.size; ++each) {
                const auto [lowest, above] = words.intervals[each];
                const uint32_t from = seek(g, lowest);
                if (from < end && labels_[from] < above) add_arcs(from, seek(g, above));
            }
        }

        bool can_end = state(g).final_cost < INFINITE_COST && words.contains(final_label);
        if (num_found == 1 && !can_end)
            return {arcs_[sum_of_numbers].cost, int32_t(sum_of_numbers)};
        float cost = INFINITE_COST;
        if (num_found) cost = -std::log(std::max(sum, sums[end] * SMALLEST_SHARE));
        return {can_end ? std::min<float>(cost, float(state(g).final_cost)) : cost, -1};
    }

  private:
    // Less than this is lost in the running sums. A lookahead that is too low only prunes less.
    static constexpr double SMALLEST_SHARE = 1e-13;

    // The limits keep a sum positive and finite, whatever the costs.
    double probability(uint32_t arc) const {
        return std::exp(-std::clamp<float>(float(arcs_[arc].cost), -80, 80));
    }

    // By an arc's number, the summed probability of the word arcs of state g before it. Each state
    // needs one more entry than it has arcs.
    double *sums_of(int32_t g) const { return &running_sums_[g]; }

    // The state with the most arcs has one for nearly every word, so a table replaces its search.
    void index_unigram_state() {
        uint32_t arc = first_word_arc(unigram_state_), end = end_arc(unigram_state_);
        if (arc == end || labels_[end - 1] / 16 > int64_t(end - arc)) return;
        unigram_arc_.resize(size_t(labels_[end - 1]) + 1);
        for (size_t word = 0; word < unigram_arc_.size(); ++word) {
            while (size_t(labels_[arc]) < word) ++arc;
            unigram_arc_[word] = arc;
        }
    }

    FstView fst_;
    const FstArc *arcs_;
    LargeArray<int32_t> labels_;  // of the arcs, packed closely for searching
    LargeArray<double> running_sums_;
    int32_t unigram_state_ = 0;
    std::vector<uint32_t> unigram_arc_;
};
