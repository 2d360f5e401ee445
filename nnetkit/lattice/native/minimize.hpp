// Merges the states of a determinized lattice that have the same future.
//
// Futures can only be compared once all that their paths have in common, in costs and in frames,
// is pushed back onto the arcs before. One sweep from the end does both.
#pragma once

#include <map>
#include <tuple>

#include "paths.hpp"

namespace lattices {

// The lattice is sorted and has no dead ends. Costs are compared in steps of `delta`.
inline Lattice minimize(const Lattice &lattice, double delta) {
    struct Way {  // out of a state; a final weight has no target
        int32_t word;
        State target;
        Costs costs;
        Labels ids;
    };
    using Future = std::vector<std::tuple<int32_t, State, double, double, Labels>>;
    std::map<Future, State> state_with_future;
    std::vector<Way> pushed(lattice.num_states());  // with the state that stands for each
    std::vector<int32_t> arcs_in(lattice.num_states());
    for (const Arc &arc : lattice.arcs) ++arcs_in[arc.target];
    auto rounded = [&](double cost) { return delta > 0 ? std::round(cost / delta) : cost; };

    Lattice merged;
    merged.finals.assign(lattice.num_states(), NOT_FINAL);
    for (State state = lattice.num_states() - 1; state >= 0; --state) {
        std::vector<Way> ways;
        auto add_way = [&](int32_t word, const Weight &weight, const Way &after) {
            Labels ids(lattice.alignment(weight).begin(), lattice.alignment(weight).end());
            ids.insert(ids.end(), after.ids.begin(), after.ids.end());
            ways.push_back({word, after.target, after.costs + weight, std::move(ids)});
        };
        if (lattice.is_final(state)) add_way(0, lattice.finals[state], {0, NONE, {}, {}});
        for (const Arc &arc : lattice.arcs_from(state)) {
            add_way(arc.word, arc.weight, pushed[arc.target]);
            if (!--arcs_in[arc.target]) pushed[arc.target].ids = Labels();
        }

        Way &shared = pushed[state];
        if (state != 0) shared = ways[0];  // nothing comes before the start
        for (const Way &way : ways) {
            if (state != 0) shared.costs = std::min(shared.costs, way.costs);
            auto ends = std::mismatch(shared.ids.begin(), shared.ids.end(), way.ids.begin(),
                                      way.ids.end());
            shared.ids.erase(ends.first, shared.ids.end());
        }
        Future future;
        for (Way &way : ways) {
            way.costs = way.costs - shared.costs;
            way.ids.erase(way.ids.begin(), way.ids.begin() + shared.ids.size());
            future.emplace_back(way.word, way.target, rounded(way.costs.graph),
                                rounded(way.costs.acoustic), way.ids);
        }
        std::sort(future.begin(), future.end());
        shared.target = state_with_future.try_emplace(std::move(future), state).first->second;
        if (shared.target != state) continue;
        for (const Way &way : ways) {
            Weight weight = merged.new_weight(way.costs, span_of(way.ids));
            if (way.target == NONE)
                merged.finals[state] = weight;
            else
                merged.arcs.push_back({state, way.target, way.word, weight});
        }
    }
    merged.index_arcs();
    return prune(merged);
}

}  // namespace lattices
