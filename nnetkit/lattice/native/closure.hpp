// Follows the arcs without words from a subset of states.
#pragma once

#include "subsets.hpp"

namespace lattices {

// A set of states that gives up its lowest first: a bit for each state, and above those
// a bit for each word of 64 bits that is not zero, and so on up to a single word.
class StateQueue {
public:
    explicit StateQueue(size_t size) {
        do {
            size = (size + 63) / 64;
            levels_.emplace_back(size);
        } while (size > 1);
    }

    bool empty() const { return !levels_.back()[0]; }

    void push(size_t index) {
        for (auto &level : levels_) {
            uint64_t before = level[index / 64];
            level[index / 64] |= uint64_t(1) << index % 64;
            if (before) break;
            index /= 64;
        }
    }

    State pop() {
        size_t lowest = 0;
        for (auto level = levels_.rbegin(); level != levels_.rend(); ++level)
            lowest = lowest * 64 + __builtin_ctzll((*level)[lowest]);
        size_t index = lowest;
        for (auto &level : levels_) {
            index /= 64;
            if (level[index] &= level[index] - 1) break;
        }
        return State(lowest);
    }

private:
    std::vector<std::vector<uint64_t>> levels_;
};

// Moves a subset along the arcs without words, to where a word or the end comes next.
//
// This is most of the work of determinization. It is one sweep in the order of the states, which
// notes only costs and the best arc in. Alignments are traced back for the states that are kept.
// States whose best path costs `beam` more than the subset's best are dropped.
class Closure {
public:
    Closure(const Lattice &lattice, const std::vector<double> &to_end, double beam,
            AlignmentTree &tree)
        : lattice_(lattice), to_end_(to_end), beam_(beam), tree_(tree),
          visits_(lattice.num_states()), queue_(lattice.num_states()) {}

    void follow(Subset &subset) {
        ++sweep_;
        cutoff_ = INFINITE;
        for (const Member &member : subset)
            cutoff_ = std::min(cutoff_, member.costs.total() + to_end_[member.state] + beam_);
        for (const Member &member : subset) {
            if (member.costs.total() + to_end_[member.state] > cutoff_) continue;
            visits_[member.state] = {member.costs, nullptr, member.alignment, sweep_};
            queue_.push(member.state);
        }
        subset.clear();
        while (!queue_.empty()) {
            State state = queue_.pop();
            Costs costs = visits_[state].costs;
            bool is_kept = lattice_.is_final(state);
            for (const Arc &arc : lattice_.arcs_from(state)) {
                if (arc.word)
                    is_kept = true;
                else
                    reach(arc, costs + arc.weight);
            }
            if (is_kept) subset.push_back({state, trace_back(state), costs});
        }
        if (subset.empty()) throw BadLattice(HUGE_COSTS);  // rounding was more than the beam
    }

private:
    struct Visit {
        Costs costs;
        const Arc *arc_in;
        AlignmentTree::Node alignment;  // NONE until it is traced back
        uint32_t sweep;
    };

    void reach(const Arc &arc, Costs costs) {
        if (costs.total() + to_end_[arc.target] > cutoff_) return;
        Visit &visit = visits_[arc.target];
        if (visit.sweep != sweep_)
            queue_.push(arc.target);
        else if (!(costs < visit.costs))
            return;
        visit = {costs, &arc, NONE, sweep_};
    }

    AlignmentTree::Node trace_back(State state) {
        for (; visits_[state].alignment == NONE; state = untraced_.back()->source)
            untraced_.push_back(visits_[state].arc_in);
        AlignmentTree::Node node = visits_[state].alignment;
        for (; !untraced_.empty(); untraced_.pop_back()) {
            const Arc &arc = *untraced_.back();
            node = tree_.extend(node, lattice_.alignment(arc.weight));
            visits_[arc.target].alignment = node;
        }
        return node;
    }

    const Lattice &lattice_;
    const std::vector<double> &to_end_;
    double beam_, cutoff_ = 0;
    AlignmentTree &tree_;
    std::vector<Visit> visits_;
    StateQueue queue_;
    std::vector<const Arc *> untraced_;
    uint32_t sweep_ = 0;
};

}  // namespace lattices
