// States and arcs as OpenFst stores them. They are packed, since a mapped file need not be aligned.
#pragma once

#include <cstdint>

struct __attribute__((packed)) FstState {
    float final_cost;
    uint32_t first_arc, num_arcs, input_epsilons, output_epsilons;
};

struct __attribute__((packed)) FstArc {
    int32_t input, output;
    float cost;
    int32_t target;
};

// The arrays of an `Fst` of fst.py, which has checked them.
struct FstView {
    const FstState *states;
    const unsigned char *arc_bytes;
    int64_t arc_step, num_states;
    int32_t start;

    const FstArc *arcs_of(const FstState &state) const {
        return reinterpret_cast<const FstArc *>(arc_bytes + state.first_arc * arc_step);
    }
};
