// G, arranged to tell quickly what it costs to go on with any word of a set.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "frame_scores.h"
#include "layout.h"

struct Interval {
    int32_t begin, end;
};

// Word labels, as intervals in rising order.
struct WordSet {
    const Interval *begin, *end;

    bool contains(int32_t word) const {
        auto ends_before = [word](const Interval &each) { return each.end <= word; };
        const Interval *found = std::partition_point(begin, end, ends_before);
        return found != end && found->begin <= word;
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
    explicit Grammar(FstView fst) : fst_(fst), arcs_(fst.arcs_of(fst.states[0])) {
        const FstState &last = fst.states[fst.num_states - 1];
        labels_.resize(last.first_arc + last.num_arcs);
        running_sums_.resize(labels_.size());
        for (int32_t state = 0; state < fst.num_states; ++state) {
            double sum = 0;
            for (uint32_t arc = first_word_arc(state); arc < end_arc(state); ++arc) {
                labels_[arc] = arcs_[arc].input;
                running_sums_[arc] = sum += probability(arc);
            }
            if (fst.states[state].num_arcs > fst.states[unigram_state_].num_arcs)
                unigram_state_ = state;
        }
        index_unigram_state();
    }

    int32_t start() const { return fst_.start; }
    int64_t num_states() const { return fst_.num_states; }
    const FstState &state(int32_t number) const { return fst_.states[number]; }
    const FstArc &arc(uint32_t number) const { return arcs_[number]; }
    uint32_t first_word_arc(int32_t g) const { return state(g).first_arc + state(g).input_epsilons; }
    uint32_t end_arc(int32_t g) const { return state(g).first_arc + state(g).num_arcs; }

    // The first arc of state g, from arc `from` on, whose label is at least `word`.
    uint32_t seek(int32_t g, uint32_t from, int32_t word) const {
        if (g == unigram_state_ && uint32_t(word) < unigram_arc_.size()) return unigram_arc_[word];
        // Halving without a branch: the outcome of each comparison is a coin toss.
        uint32_t count = end_arc(g) - from;
        for (; count > 1; count -= count / 2)
            from += labels_[from + count / 2 - 1] < word ? count / 2 : 0;
        return from + (count && labels_[from] < word);
    }

    // No lookahead from this state is lower. It is 0 unless probabilities sum to over 1.
    float lowest_lookahead(int32_t g) const {
        double sum = first_word_arc(g) < end_arc(g) ? running_sums_[end_arc(g) - 1] : 0;
        return std::min<float>(sum > 1 ? -std::log(sum) : 0, state(g).final_cost);
    }

    // The same as OpenFst's lookahead matcher gives, so that a beam prunes as it does in Kaldi.
    Lookahead look_ahead(int32_t g, WordSet words, int32_t final_label) const {
        double sum = 0;
        uint32_t arc = first_word_arc(g), end = end_arc(g), num_found = 0, last_found = 0;
        // Each side in turn skips to where the other stands.
        while (arc < end && words.begin != words.end) {
            if (words.begin->end <= labels_[arc]) {
                auto ends_before = [&](const Interval &each) { return each.end <= labels_[arc]; };
                words.begin = std::partition_point(words.begin, words.end, ends_before);
                continue;
            }
            if (labels_[arc] < words.begin->begin) arc = seek(g, arc, words.begin->begin);
            if (arc == end || labels_[arc] >= words.begin->end) continue;
            uint32_t after = seek(g, arc, words.begin->end);
            sum += probability_of_range(g, arc, after);
            num_found += after - arc;
            last_found = arc;
            arc = after;
        }
        bool can_end = state(g).final_cost < INFINITE_COST && words.contains(final_label);
        if (num_found == 1 && !can_end) return {arcs_[last_found].cost, int32_t(last_found)};
        float cost = num_found ? -std::log(sum) : INFINITE_COST;
        return {can_end ? std::min<float>(cost, state(g).final_cost) : cost, -1};
    }

  private:
    // The limits keep a sum positive and finite, whatever the costs.
    double probability(uint32_t arc) const {
        return std::exp(-std::clamp<float>(float(arcs_[arc].cost), -80, 80));
    }

    double probability_of_range(int32_t g, uint32_t begin, uint32_t end) const {
        double before = begin > first_word_arc(g) ? running_sums_[begin - 1] : 0;
        double sum = running_sums_[end - 1] - before;
        if (sum > before * 1e-11) return sum;
        for (sum = 0; begin < end; ++begin) sum += probability(begin);  // it was lost in rounding
        return sum;
    }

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
    std::vector<int32_t> labels_;       // of the arcs, packed closely for searching
    std::vector<double> running_sums_;  // of the probabilities of each state's word arcs
    int32_t unigram_state_ = 0;
    std::vector<uint32_t> unigram_arc_;
};
