// Cuts a lattice's paths anew, so that each arc has one word, or a pause, with just its own frames.
//
// On the way along a path, words and frames pile up until a rule can cut the next word off their
// front. An output state is an input state with what is left over after a cut.
#pragma once

#include <string_view>
#include <unordered_map>

#include "paths.hpp"

namespace lattices {

// What a path has passed that is not yet on an output arc.
struct Pending {
    Labels words, ids;
};

struct Cut {
    int32_t label;  // of the output arc
    size_t num_words, num_frames;
    bool is_clean = true;  // false if the phones do not make up the word
};

struct Aligned {
    Lattice lattice;
    bool is_clean = true, is_too_big = false;
};

// A Rule has one method, which adds all cuts that can be made, or is false if it must see more:
//
//     bool find_cuts(const Pending &, bool is_at_end, std::vector<Cut> &) const;
template <class Rule>
class WordAligner {
public:
    // The input is sorted. There is no limit on the states unless it is above 0.
    WordAligner(const Lattice &input, const Rule &rule, int64_t max_states)
        : input_(prune(with_one_end(join_runs(input)))), rule_(rule), max_states_(max_states),
          work_left_(BASE_WORK + WORK_PER_ITEM * (input.arcs.size() + input.transitions.size())) {}

    Aligned run() {
        if (!input_.num_states()) return {};
        state_after(0, {0, 0, 0});
        for (State state = 0; state < output_.num_states(); ++state) {
            add_arcs_from(state);
            if (work_left_ < 0 || (max_states_ > 0 && output_.num_states() > max_states_))
                return {{}, false, true};
        }
        output_.index_arcs();
        renumber(output_);
        return {prune(output_), is_clean_};
    }

private:
    // A lattice that is not determinized can have exponentially many ways to align one word.
    // Work is counted in labels that are looked at, which also bounds the memory.
    static constexpr int64_t BASE_WORK = 50'000'000, WORK_PER_ITEM = 200, WORK_PER_STEP = 30;

    // An input arc that is still to be followed, and what was pending before it.
    struct Branch {
        const Arc *arc;
        size_t num_words, num_frames;
        Costs costs;
    };

    struct LabelsHash {
        size_t operator()(const Labels &labels) const {
            auto bytes = reinterpret_cast<const char *>(labels.data());
            return std::hash<std::string_view>()({bytes, labels.size() * sizeof(int32_t)});
        }
    };

    // An output state's key is its input state, the number of words, the words and the frames.
    State state_after(State input_state, const Cut &cut) {
        key_ = {input_state, int32_t(pending_.words.size() - cut.num_words)};
        key_.insert(key_.end(), pending_.words.begin() + cut.num_words, pending_.words.end());
        key_.insert(key_.end(), pending_.ids.begin() + cut.num_frames, pending_.ids.end());
        auto [entry, is_new] = state_of_key_.try_emplace(key_, output_.num_states());
        if (is_new) {
            output_.add_state();
            keys_.push_back(&entry->first);
        }
        return entry->second;
    }

    // Walks the input depth first, and stops on each path at the first cut.
    void add_arcs_from(State state) {
        const Labels &key = *keys_[state];
        pending_.words.assign(key.begin() + 2, key.begin() + 2 + key[1]);
        pending_.ids.assign(key.begin() + 2 + key[1], key.end());
        visit(state, key[0], {});
        while (!branches_.empty() && work_left_ >= 0) {
            auto [arc, num_words, num_frames, costs] = branches_.back();
            branches_.pop_back();
            pending_.words.resize(num_words);
            pending_.ids.resize(num_frames);
            if (arc->word) pending_.words.push_back(arc->word);
            Span<int32_t> ids = input_.alignment(arc->weight);
            pending_.ids.insert(pending_.ids.end(), ids.begin(), ids.end());
            // Single precision, and the order of the arcs, are Kaldi's; slots.hpp says why.
            visit(state, arc->target, Costs{} + output_.new_weight(costs + arc->weight, {}));
        }
    }

    void visit(State source, State input_state, Costs costs) {
        size_t num_words = pending_.words.size(), num_frames = pending_.ids.size();
        work_left_ -= WORK_PER_STEP + num_words + num_frames;
        bool is_at_end = input_.is_final(input_state);
        cuts_.clear();
        if (is_at_end && !num_words && !num_frames) {
            Weight &final_weight = output_.finals[source];
            if (costs < Costs{} + final_weight) final_weight = output_.new_weight(costs, {});
        } else if (rule_.find_cuts(pending_, is_at_end, cuts_)) {
            for (const Cut &cut : cuts_) {
                Span<int32_t> ids = {pending_.ids.data(), pending_.ids.data() + cut.num_frames};
                Weight weight = output_.new_weight(costs, ids);
                add_arc({source, state_after(input_state, cut), cut.label, weight});
                is_clean_ &= cut.is_clean;
            }
        } else {
            Span<Arc> arcs = input_.arcs_from(input_state);
            for (size_t i = arcs.size(); i-- > 0;)
                branches_.push_back({&arcs[i], num_words, num_frames, costs});
        }
    }

    // Of two arcs with the same ends and label, only the better is kept.
    void add_arc(const Arc &arc) {
        newest_arc_into_.resize(output_.num_states(), NONE);
        int32_t &newest = newest_arc_into_[arc.target];
        if (newest != NONE) {
            Arc &twin = output_.arcs[newest];
            if (twin.source == arc.source && twin.word == arc.word) {
                if (Costs{} + arc.weight < Costs{} + twin.weight) twin = arc;
                return;
            }
        }
        newest = int32_t(output_.arcs.size());
        output_.arcs.push_back(arc);
    }

    Lattice input_, output_;
    const Rule &rule_;
    int64_t max_states_, work_left_;
    std::unordered_map<Labels, State, LabelsHash> state_of_key_;
    std::vector<const Labels *> keys_;  // of each output state
    std::vector<int32_t> newest_arc_into_;
    Pending pending_;
    Labels key_;
    std::vector<Branch> branches_;
    std::vector<Cut> cuts_;
    bool is_clean_ = true;
};

}  // namespace lattices
