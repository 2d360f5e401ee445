// A decoding graph whose states are all in the file: HCLG.fst.
#pragma once

#include "frame_scores.h"
#include "layout.h"

class WholeGraph {
  public:
    struct State {
        int32_t number;

        bool operator==(State other) const { return number == other.number; }
        uint64_t hash() const { return uint32_t(number) * 0x9E3779B97F4A7C15u; }
    };

    // What a graph needs while a search runs on it: here, nothing.
    struct Scratch {
        explicit Scratch(const WholeGraph &) {}
    };

    explicit WholeGraph(FstView fst) : fst_(fst) {}

    State start() const { return {fst_.start}; }
    float final_cost(State state) const { return fst_.states[state.number].final_cost; }
    bool has_epsilons(State state) const { return fst_.states[state.number].input_epsilons; }

    // A large graph is in no cache, so the search names the states that it will soon visit.
    void prefetch_state(State state) const { __builtin_prefetch(&fst_.states[state.number]); }
    void prefetch_arcs(State state) const {
        const FstArc *arcs = fst_.arcs_of(fst_.states[state.number]);
        __builtin_prefetch(arcs);
        __builtin_prefetch(reinterpret_cast<const char *>(arcs) + 64);
    }

    // Calls take(target, transition, word, graph cost, acoustic cost) for each arc that keeps a
    // path of this cost under the cutoff. `take` may lower the cutoff.
    template <bool emitting, class Take> void follow_arcs(State from, float cost,
                                                          const float &cutoff, FrameScores scores,
                                                          Scratch &, Take take) const {
        const FstState &state = fst_.states[from.number];
        const FstArc *arc = fst_.arcs_of(state), *end = arc + state.num_arcs;
        for (; arc != end; ++arc) {
            if (!emitting && arc->input) continue;
            float acoustic = emitting ? scores.cost<true>(arc->input) : 0;
            if (cost + acoustic + arc->cost < cutoff)
                take(State{arc->target}, arc->input, arc->output, arc->cost, acoustic);
        }
    }

  private:
    FstView fst_;
};
