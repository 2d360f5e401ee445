// Pruned determinization: one path for each word sequence within a beam, with its best alignment.
//
// The method is that of Povey and others, "Generating exact lattices in the WFST framework". An
// output state stands for all input states that one word sequence leads to. Arcs are made in the
// order of the best path through each, so stopping early is the same as using a narrower beam.
#pragma once

#include <optional>
#include <tuple>

#include "closure.hpp"
#include "paths.hpp"

namespace lattices {

struct DeterminizeLimits {
    double beam, delta;
    int64_t max_bytes, max_states, max_arcs;  // no limit unless above 0
    double retry_cutoff;
};

struct Determinized {
    Lattice lattice;
    double beam;  // that was reached
};

// With whole subsets, even paths outside the beam are the best for their words. But in a long
// recording such subsets fill up with hopeless members, until no two of them are the same.
enum Subsets { WHOLE, PRUNED };

class Determinizer {
public:
    // The input is sorted, has no dead ends, and has its only final state at the end.
    Determinizer(const Lattice &input, const DeterminizeLimits &limits, Subsets subsets)
        : input_(input), limits_(limits), subsets_(subsets), to_end_(costs_to_end(input)),
          closure_(input, to_end_, subsets == WHOLE ? INFINITE : limits.beam + ROUNDING, tree_),
          entry_table_(limits.delta), state_table_(limits.delta) {}

    // With whole subsets it gives up at a limit. With pruned ones it narrows the beam, but always
    // finishes the best path, so that no utterance is lost.
    std::optional<Determinized> run() {
        subset_ = {{0, AlignmentTree::EMPTY, {}}};
        closure_.follow(subset_);
        add_state({AlignmentTree::EMPTY, {}}, 0);  // no arc leads here to take the shared part
        while (!agenda_.empty()) {
            if (is_too_big()) {
                if (subsets_ == WHOLE) return std::nullopt;
                if (has_path_) break;
            }
            PendingArc pending = agenda_.top();
            agenda_.pop();
            make_arc(pending);
        }
        output_.index_arcs();
        sort_states(output_);
        return Determinized{prune(output_), agenda_.empty() ? limits_.beam : agenda_.top().excess};
    }

private:
    // A node really takes 32, but the limit must not prune harder than it does in Kaldi.
    static constexpr size_t NODE_BYTES = 12;

    // A word arc of the input, and the path to its source.
    struct Step {
        const Arc *arc;
        AlignmentTree::Node alignment;
        Costs costs;  // with those of the arc
    };

    // An output arc that is still to be made, out of all steps from a state with one word.
    struct PendingArc {
        double excess;  // of the best path through it over the best of all
        State source;
        size_t first_step, end_step;
        // Among equals the newest goes first, so that one of them reaches the end soon.
        bool operator<(const PendingArc &other) const {
            return excess != other.excess ? excess > other.excess : first_step < other.first_step;
        }
    };

    // Where a subset leads that has just taken a word, and what the closure adds to its arc.
    struct Entry {
        State target;
        Costs costs;
        size_t first_id, end_id;  // in the output's transitions
    };

    bool is_too_big() const {
        size_t bytes = entry_table_.bytes() + state_table_.bytes() + steps_.size() * sizeof(Step) +
                       output_.arcs.size() * sizeof(Arc) +
                       output_.transitions.size() * sizeof(int32_t) + tree_.size() * NODE_BYTES;
        auto exceeds = [](size_t size, int64_t limit) { return limit > 0 && size > size_t(limit); };
        return exceeds(bytes, limits_.max_bytes) ||
               exceeds(output_.arcs.size(), limits_.max_arcs) ||
               exceeds(output_.finals.size(), limits_.max_states);
    }

    // Makes an output state of `subset_`. The best path through it has this excess.
    void add_state(SharedPart shared, double excess) {
        State state = output_.add_state();
        alignment_before_.push_back(shared.alignment);
        size_t first = steps_.size();
        for (const Member &member : subset_)
            for (const Arc &arc : input_.arcs_from(member.state))
                if (arc.word) steps_.push_back({&arc, member.alignment, member.costs + arc.weight});
        std::sort(steps_.begin() + first, steps_.end(), [](const Step &a, const Step &b) {
            return std::tie(a.arc->word, a.arc->target, a.costs, a.arc) <
                   std::tie(b.arc->word, b.arc->target, b.costs, b.arc);
        });

        const Member &last = subset_.back();
        double final_cost = input_.is_final(last.state) ? last.costs.total() : INFINITE;
        double best = std::min(final_cost, best_cost(first, steps_.size()));
        auto excess_of = [&](double cost) { return excess + (cost - best); };
        if (final_cost != INFINITE && excess_of(final_cost) <= limits_.beam + ROUNDING) {
            size_t first_id = output_.transitions.size();
            tree_.copy_after(shared.alignment, last.alignment, output_.transitions);
            output_.finals[state] = output_.weight_since(first_id, last.costs);
            has_path_ |= final_cost == best;
        }

        size_t kept = first;
        for (size_t end = first; first < steps_.size(); first = end) {
            while (end < steps_.size() && steps_[end].arc->word == steps_[first].arc->word) ++end;
            double arc_excess = excess_of(best_cost(first, end));
            if (arc_excess > limits_.beam + ROUNDING) continue;
            agenda_.push({arc_excess, state, kept, kept + (end - first)});
            for (size_t i = first; i < end; ++i) steps_[kept++] = steps_[i];
        }
        steps_.resize(kept);
    }

    double best_cost(size_t first_step, size_t end_step) const {
        double best = INFINITE;
        for (size_t i = first_step; i < end_step; ++i)
            best = std::min(best, steps_[i].costs.total() + to_end_[steps_[i].arc->target]);
        return best;
    }

    void make_arc(const PendingArc &pending) {
        size_t tree_size = tree_.size();
        State num_states = output_.num_states();
        int32_t word = steps_[pending.first_step].arc->word;
        subset_.clear();
        for (size_t i = pending.first_step; i < pending.end_step; ++i) {
            const Step &step = steps_[i];
            if (!subset_.empty() && subset_.back().state == step.arc->target) continue;  // worse
            auto alignment = tree_.extend(step.alignment, input_.alignment(step.arc->weight));
            subset_.push_back({step.arc->target, alignment, step.costs});
        }
        SharedPart shared = take_shared_part(subset_, tree_);
        auto [number, is_new] = entry_table_.add(subset_, shared, tree_);
        if (is_new) entries_.push_back(enter(shared, pending.excess));
        const Entry &entry = entries_[number];

        Labels &ids = output_.transitions;
        size_t first_id = ids.size();
        tree_.copy_after(alignment_before_[pending.source], shared.alignment, ids);
        for (size_t i = entry.first_id; i < entry.end_id; ++i) ids.push_back(ids[i]);
        Weight weight = output_.weight_since(first_id, shared.costs + entry.costs);
        output_.arcs.push_back({pending.source, entry.target, word, weight});
        if (output_.num_states() == num_states) tree_.shrink_to(tree_size);
    }

    Entry enter(SharedPart before, double excess) {
        closure_.follow(subset_);
        SharedPart shared = take_shared_part(subset_, tree_);
        auto [number, is_new] = state_table_.add(subset_, shared, tree_);
        if (is_new) add_state(shared, excess);
        size_t first_id = output_.transitions.size();
        tree_.copy_after(before.alignment, shared.alignment, output_.transitions);
        State target = number + 1;  // the start is not in the table
        return {target, shared.costs, first_id, output_.transitions.size()};
    }

    const Lattice &input_;
    DeterminizeLimits limits_;
    Subsets subsets_;
    std::vector<double> to_end_;
    AlignmentTree tree_;
    Closure closure_;
    SubsetTable entry_table_, state_table_;  // of subsets before the closure, and after it
    std::vector<Entry> entries_;
    std::vector<AlignmentTree::Node> alignment_before_;  // each output state
    std::vector<Step> steps_;
    std::priority_queue<PendingArc> agenda_;
    Subset subset_;
    Lattice output_;
    bool has_path_ = false;
};

inline Determinized determinize(const Lattice &lattice, DeterminizeLimits limits) {
    constexpr int MAX_TRIES = 10;
    Lattice input = prune(with_one_end(join_runs(lattice)));
    if (!input.num_states()) return {{}, limits.beam};
    if (auto result = Determinizer(input, limits, WHOLE).run()) return std::move(*result);
    for (int tries = 1;; ++tries) {
        Determinized result = *Determinizer(input, limits, PRUNED).run();
        bool is_wide_enough = result.beam >= limits.retry_cutoff * limits.beam;
        if (is_wide_enough || std::isinf(limits.beam) || tries == MAX_TRIES) return result;
        // A pruned input has smaller subsets, so the same memory may reach a wider beam.
        limits.beam = std::max(std::sqrt(result.beam * limits.beam), limits.beam / 2);
        input = prune(input, limits.beam);
    }
}

}  // namespace lattices
