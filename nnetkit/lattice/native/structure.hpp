// Changes of a lattice's shape that keep its paths: sorting, joining arcs and splitting them.
#pragma once

#include "lattice.hpp"

namespace lattices {

// Whether every arc leads to a state with a higher number. Most algorithms need that.
inline bool is_sorted(const Lattice &lattice) {
    return std::all_of(lattice.arcs.begin(), lattice.arcs.end(),
                       [](const Arc &arc) { return arc.source < arc.target; });
}

// The states that `start` reaches, each before its successors. As in OpenFst, it is the reverse
// of the order in which a depth-first search leaves them, so both number a lattice alike.
inline std::vector<State> topological_order(const Lattice &lattice, State start) {
    enum Mark : char { UNSEEN, OPEN, CLOSED };
    std::vector<Mark> marks(lattice.num_states(), UNSEEN);
    std::vector<int32_t> next_arc = lattice.first_arc;
    std::vector<State> order, open = {start};
    marks[start] = OPEN;
    while (!open.empty()) {
        State state = open.back();
        if (next_arc[state] == lattice.first_arc[state + 1]) {
            marks[state] = CLOSED;
            order.push_back(state);
            open.pop_back();
            continue;
        }
        State target = lattice.arcs[next_arc[state]++].target;
        if (marks[target] == OPEN)
            throw BadLattice("the lattice has a cycle through state " + std::to_string(target));
        if (marks[target] == UNSEEN) {
            marks[target] = OPEN;
            open.push_back(target);
        }
    }
    std::reverse(order.begin(), order.end());
    return order;
}

// Numbers the states topologically from `start`, and drops those that it does not reach.
inline void renumber(Lattice &lattice, State start = 0) {
    if (!lattice.num_states()) return;
    std::vector<State> order = topological_order(lattice, start);
    std::vector<State> number(lattice.num_states());
    for (size_t i = 0; i < order.size(); ++i) number[order[i]] = State(i);
    Lattice sorted;
    sorted.arcs.reserve(lattice.arcs.size());
    for (State state : order) {
        sorted.finals.push_back(lattice.finals[state]);
        for (const Arc &arc : lattice.arcs_from(state))
            sorted.arcs.push_back({number[state], number[arc.target], arc.word, arc.weight});
    }
    sorted.transitions.swap(lattice.transitions);
    sorted.index_arcs();
    lattice = std::move(sorted);
}

inline void sort_states(Lattice &lattice) {
    if (!is_sorted(lattice)) renumber(lattice);
}

// Joins each unbranched run of arcs without words to the arc before it.
inline Lattice join_runs(const Lattice &lattice) {
    std::vector<int32_t> arcs_in(lattice.num_states());
    for (const Arc &arc : lattice.arcs) ++arcs_in[arc.target];

    Lattice joined;
    joined.transitions.reserve(lattice.transitions.size());
    std::vector<State> number(lattice.num_states());  // NONE inside a run
    for (State state = 0; state < lattice.num_states(); ++state) {
        Span<Arc> out = lattice.arcs_from(state);
        bool is_inside_run = state != 0 && arcs_in[state] == 1 && out.size() == 1 &&
                             out[0].word == 0 && !lattice.is_final(state);
        number[state] = is_inside_run ? NONE : joined.add_state();
    }
    for (State state = 0; state < lattice.num_states(); ++state) {
        if (number[state] == NONE) continue;
        for (const Arc &head : lattice.arcs_from(state)) {
            size_t first = joined.transitions.size();
            Costs costs;
            const Arc *arc = &head;
            for (;; arc = lattice.arcs_from(arc->target).begin()) {
                costs = costs + arc->weight;
                for (int32_t id : lattice.alignment(arc->weight)) joined.transitions.push_back(id);
                if (number[arc->target] != NONE) break;
            }
            joined.arcs.push_back({number[state], number[arc->target], head.word,
                                   joined.weight_since(first, costs)});
        }
        if (lattice.is_final(state))
            joined.finals[number[state]] = joined.copy_weight(lattice, lattice.finals[state]);
    }
    joined.index_arcs();
    return joined;
}

// Gives each frame an arc of its own. The first arc of a run has its word and its costs.
// The new states come last, as in Kaldi, so the result is not sorted.
inline Lattice split_into_frames(const Lattice &lattice) {
    Lattice split;
    split.transitions = lattice.transitions;
    split.finals.assign(lattice.num_states(), NOT_FINAL);
    // A run without a target stands for a final weight.
    auto add_run = [&](Arc rest) {
        while (rest.weight.length > (rest.target == NONE ? 0 : 1)) {
            Arc frame = rest;
            frame.target = split.add_state();
            frame.weight.length = 1;
            split.arcs.push_back(frame);
            Weight later_frames = {0, 0, rest.weight.first + 1, rest.weight.length - 1};
            rest = {frame.target, rest.target, 0, later_frames};
        }
        if (rest.target != NONE)
            split.arcs.push_back(rest);
        else
            split.finals[rest.source] = rest.weight;
    };
    for (State state = 0; state < lattice.num_states(); ++state) {
        if (lattice.is_final(state)) add_run({state, NONE, 0, lattice.finals[state]});
        for (const Arc &arc : lattice.arcs_from(state)) add_run(arc);
    }
    split.index_arcs();
    return split;
}

// Turns the final weights into arcs to one new last state, which spares an algorithm a case.
inline Lattice with_one_end(Lattice lattice) {
    State end = lattice.add_state();
    for (State state = 0; state < end; ++state) {
        if (lattice.is_final(state)) lattice.arcs.push_back({state, end, 0, lattice.finals[state]});
        lattice.finals[state] = NOT_FINAL;
    }
    lattice.finals[end] = Weight{};
    lattice.index_arcs();
    return lattice;
}

// For each state of a sorted lattice, the frames before it; NONE if no path leads there.
inline Labels state_times(const Lattice &lattice) {
    Labels times(lattice.num_states(), NONE);
    if (!times.empty()) times[0] = 0;
    for (const Arc &arc : lattice.arcs) {
        if (times[arc.source] == NONE) continue;
        int64_t time = int64_t(times[arc.source]) + arc.weight.length;
        if (size_t(time) >= MAX_COUNT) throw BadLattice("the lattice has too many frames");
        if (times[arc.target] != NONE && times[arc.target] != time)
            throw BadLattice("the lattice has paths of " + std::to_string(times[arc.target]) +
                             " and of " + std::to_string(time) + " frames that meet in one state");
        times[arc.target] = int32_t(time);
    }
    return times;
}

}  // namespace lattices
