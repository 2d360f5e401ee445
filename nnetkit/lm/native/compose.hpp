// Runs a language model along all paths of a graph of words, splitting states by their history.
#pragma once

#include <cmath>
#include <cstdint>
#include <stdexcept>
#include <unordered_map>
#include <vector>

namespace lm {

// State 0 is the start, and every arc leads to a higher state. No word is epsilon.
struct WordGraph {
    int32_t num_states;
    const int32_t *first_arc;  // of each state, and then the end
    const int32_t *words, *targets;
    const uint8_t *is_final;
};

// What a word does to a scorer. The cost is infinite if the model does not allow the word.
struct Step {
    int32_t state;
    double cost;
};

struct ComposedArc {
    int32_t source, target, original;
    float cost;
};

struct ComposedState {
    int32_t original;
    float final_cost;
};

struct Composition {
    std::vector<ComposedArc> arcs;
    std::vector<ComposedState> states;
};

constexpr size_t MAX_COMPOSED_ARCS = 1 << 25;

// A scorer starts in its state 0, and has
//     Step step(state, word, the graph's state after the word)
//     double final_cost(state)
// The result is sorted as the graph is. It may have dead ends.
template <class Scorer>
Composition compose(const WordGraph &graph, Scorer &scorer) {
    // A pair of a graph's state and a scorer's state gets a provisional number when an arc first
    // reaches it, and its true one when its graph state has its turn.
    struct Waiting {
        int32_t scorer_state, provisional;
    };
    std::vector<std::vector<Waiting>> waiting(graph.num_states);
    std::unordered_map<uint64_t, int32_t> provisional_numbers = {{0, 0}};
    std::vector<int32_t> true_numbers = {0};
    Composition result;
    if (graph.num_states) waiting[0].push_back({0, 0});

    for (int32_t state = 0; state < graph.num_states; ++state) {
        for (auto [scorer_state, provisional] : waiting[state]) {
            int32_t source = true_numbers[provisional] = int32_t(result.states.size());
            double final_cost = graph.is_final[state] ? scorer.final_cost(scorer_state) : INFINITY;
            result.states.push_back({state, float(final_cost)});
            for (int32_t arc = graph.first_arc[state]; arc < graph.first_arc[state + 1]; ++arc) {
                int32_t target = graph.targets[arc];
                Step step = scorer.step(scorer_state, graph.words[arc], target);
                if (step.cost == INFINITY) continue;
                uint64_t pair = uint64_t(target) << 32 | uint32_t(step.state);
                auto [entry, is_new] = provisional_numbers.try_emplace(pair, true_numbers.size());
                if (is_new) {
                    waiting[target].push_back({step.state, entry->second});
                    true_numbers.push_back(0);
                }
                result.arcs.push_back({source, entry->second, arc, float(step.cost)});
            }
            if (result.arcs.size() > MAX_COMPOSED_ARCS)
                throw std::invalid_argument(
                    "gives the lattice over 33 million arcs; prune it first");
        }
    }
    for (ComposedArc &arc : result.arcs) arc.target = true_numbers[arc.target];
    return result;
}

}  // namespace lm
