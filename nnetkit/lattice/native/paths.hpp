// The cheapest paths of a sorted lattice, and pruning by their costs.
#pragma once

#include <queue>

#include "structure.hpp"

namespace lattices {

// Sums of the same costs in another order differ by less than this.
constexpr double ROUNDING = 1e-6;

// For each state, the cost of the cheapest way from it to the end.
inline std::vector<double> costs_to_end(const Lattice &lattice) {
    std::vector<double> costs(lattice.num_states());
    for (State state = lattice.num_states() - 1; state >= 0; --state) {
        double best = lattice.finals[state].cost();
        for (const Arc &arc : lattice.arcs_from(state))
            best = std::min(best, arc.weight.cost() + costs[arc.target]);
        costs[state] = best;
    }
    return costs;
}

// Keeps what lies on a path within `beam` of the best. An infinite beam only drops dead ends.
inline Lattice prune(const Lattice &lattice, double beam = INFINITE) {
    Lattice kept;
    std::vector<double> to_end = costs_to_end(lattice);
    if (to_end.empty() || to_end[0] == INFINITE) return kept;

    // Costs are counted as the excess over the best path, which is exactly 0 along that path.
    std::vector<double> excess(lattice.num_states(), INFINITE);
    std::vector<State> number(lattice.num_states());
    auto is_within_beam = [&](double cost) { return cost <= beam + ROUNDING && cost != INFINITE; };
    excess[0] = 0;
    kept.arcs.reserve(lattice.arcs.size());
    for (State state = 0; state < lattice.num_states(); ++state) {
        if (excess[state] == INFINITE) continue;
        number[state] = kept.add_state();
        if (is_within_beam(excess[state] + (lattice.finals[state].cost() - to_end[state])))
            kept.finals.back() = lattice.finals[state];
        for (const Arc &arc : lattice.arcs_from(state)) {
            double via = excess[state] + (arc.weight.cost() + to_end[arc.target] - to_end[state]);
            if (!is_within_beam(via)) continue;
            excess[arc.target] = std::min(excess[arc.target], via);
            kept.arcs.push_back(arc);
        }
    }
    for (Arc &arc : kept.arcs) {
        arc.source = number[arc.source];
        arc.target = number[arc.target];
    }
    kept.transitions = lattice.transitions;
    kept.index_arcs();
    return kept;
}

// A lattice of one path: these arcs of `lattice`, and the final weight of the state they reach.
inline Lattice path_lattice(const Lattice &lattice, const std::vector<const Arc *> &arcs) {
    Lattice path;
    State last = path.add_state();
    for (const Arc *arc : arcs) {
        State next = path.add_state();
        path.arcs.push_back({last, next, arc->word, path.copy_weight(lattice, arc->weight)});
        last = next;
    }
    State end = arcs.empty() ? 0 : arcs.back()->target;
    path.finals[last] = path.copy_weight(lattice, lattice.finals[end]);
    path.index_arcs();
    return path;
}

// Up to `count` paths, the cheapest first.
//
// Each path but the best follows an earlier one for a while, makes one other choice, and then
// takes the cheapest way to the end. So each path that is found offers its detours as candidates.
inline std::vector<Lattice> best_paths(const Lattice &lattice, size_t count) {
    struct Detour {
        double excess;           // over the best path
        size_t path, arcs_kept;  // the path that it leaves, and where
        const Arc *arc;          // null to end there
        bool operator<(const Detour &other) const { return excess > other.excess; }
    };
    std::vector<double> to_end = costs_to_end(lattice);
    if (!count || to_end.empty() || to_end[0] == INFINITE) return {};
    std::vector<std::vector<const Arc *>> found;
    std::priority_queue<Detour> detours;

    // Extends the last path from `state` in the cheapest way.
    auto finish_path = [&](State state, double excess) {
        std::vector<const Arc *> &arcs = found.back();
        while (state != NONE) {
            bool has_chosen = false;
            const Arc *chosen = nullptr;
            auto consider = [&](const Arc *arc, double cost) {
                if (!has_chosen && cost == to_end[state]) {
                    has_chosen = true;
                    chosen = arc;
                } else if (cost != INFINITE && found.size() < count) {
                    double more = cost - to_end[state];
                    detours.push({excess + more, found.size() - 1, arcs.size(), arc});
                }
            };
            consider(nullptr, lattice.finals[state].cost());
            for (const Arc &arc : lattice.arcs_from(state))
                consider(&arc, arc.weight.cost() + to_end[arc.target]);
            if (chosen) arcs.push_back(chosen);
            state = chosen ? chosen->target : NONE;
        }
    };

    found.emplace_back();
    finish_path(0, 0);
    while (found.size() < count && !detours.empty()) {
        Detour detour = detours.top();
        detours.pop();
        auto shared = found[detour.path].begin();
        std::vector<const Arc *> arcs(shared, shared + detour.arcs_kept);
        if (detour.arc) arcs.push_back(detour.arc);
        found.push_back(std::move(arcs));
        if (detour.arc) finish_path(detour.arc->target, detour.excess);
    }
    std::vector<Lattice> paths;
    for (const auto &arcs : found) paths.push_back(path_lattice(lattice, arcs));
    return paths;
}

}  // namespace lattices
