// HCL, with the words that each of its states can reach. Many grammars may share it.
#pragma once

#include <memory>
#include <vector>

#include "grammar.h"

class Lexicon {
  public:
    Lexicon(FstView hcl, const int32_t *set_of_state, const int64_t *set_starts, int64_t num_sets,
            const Interval *intervals, int32_t final_label, const uint8_t *is_epsilon)
        : fst(hcl),
          num_sets(num_sets),
          final_label(final_label),
          set_starts_(set_starts),
          intervals_(intervals),
          facts_(hcl.num_states) {
        for (int64_t number = 0; number < hcl.num_states; ++number) {
            const FstState &state = hcl.states[number];
            const FstArc *arcs = hcl.arcs_of(state);
            uint32_t has_epsilons = 0;
            for (uint32_t each = 0; each < state.num_arcs; ++each)
                has_epsilons |= is_epsilon[arcs[each].input];
            facts_[number] = uint32_t(set_of_state[number]) << 1 | has_epsilons;
        }
        make_bit_vectors();
    }

    uint32_t set_of(int32_t state) const { return facts_[state] >> 1; }
    bool has_epsilons(int32_t state) const { return facts_[state] & 1; }
    WordSet words(uint32_t set) const {
        const uint32_t size = set_starts_[set + 1] - set_starts_[set];
        return {intervals_ + set_starts_[set], size,
                size < MANY_INTERVALS ? nullptr : bits_of_set_[set]};
    }

    const FstView fst;
    const int64_t num_sets;
    const int32_t final_label;

  private:
    static constexpr uint32_t MANY_INTERVALS = 32;
    static constexpr size_t MAX_BIT_VECTOR_BYTES = 64 << 20;

    // The few sets at the start of a word have hundreds of intervals, and are asked the most.
    void make_bit_vectors() {
        std::vector<std::pair<uint32_t, size_t>> places;
        size_t total = 0;
        for (uint32_t set = 0; set < num_sets; ++set) {
            if (set_starts_[set + 1] - set_starts_[set] < MANY_INTERVALS) continue;
            size_t size = intervals_[set_starts_[set + 1] - 1].end / 64 + 1;
            if ((total + size) * sizeof(uint64_t) > MAX_BIT_VECTOR_BYTES) continue;
            places.emplace_back(set, total);
            total += size;
        }
        bits_ = std::make_unique<LargeArray<uint64_t>>(total);
        bits_of_set_.resize(num_sets);
        for (auto [set, place] : places) {
            uint64_t *bits = bits_of_set_[set] = &(*bits_)[place];
            for (int64_t each = set_starts_[set]; each < set_starts_[set + 1]; ++each) {
                for (int64_t word = intervals_[each].begin, end = intervals_[each].end;
                     word < end;) {
                    int count = std::min(64 - word % 64, end - word);
                    bits[word / 64] |= ~uint64_t(0) >> (64 - count) << word % 64;
                    word += count;
                }
            }
        }
    }

    std::unique_ptr<LargeArray<uint64_t>> bits_;
    std::vector<uint64_t *> bits_of_set_;
    const int64_t *set_starts_;
    const Interval *intervals_;
    LargeArray<uint32_t> facts_;  // both in one number, to cost one cache miss
};
