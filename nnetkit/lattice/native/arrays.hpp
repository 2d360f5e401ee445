// Copies between a Lattice and the arrays of the two types in lattice.py.
#pragma once

#include "lattice.hpp"

namespace lattices {

struct FrameArc {
    State source, target;
    int32_t transition, word;
    float graph, acoustic;
};

struct FinalCosts {
    float graph, acoustic;
};

struct Bytes {
    const void *data;
    size_t size;

    template <class T>
    Span<T> as() const {
        const T *first = static_cast<const T *>(data);
        if (size / sizeof(T) >= MAX_COUNT) throw BadLattice("the lattice is too big");
        return {first, first + size / sizeof(T)};
    }

    template <class T>
    operator Span<T>() const {
        return as<T>();
    }

    template <class T>
    std::vector<T> copy() const {
        return {as<T>().begin(), as<T>().end()};
    }
};

template <class T>
Bytes bytes_of(const std::vector<T> &values) {
    return {values.data(), values.size() * sizeof(T)};
}

inline Lattice from_compact_arrays(Bytes arcs, Bytes finals, Bytes transitions) {
    Lattice lattice = {arcs.copy<Arc>(), finals.copy<Weight>(), transitions.copy<int32_t>(), {}};
    check_and_index(lattice);
    return lattice;
}

inline Lattice from_state_level_arrays(Bytes arcs, Bytes final_costs) {
    Lattice lattice;
    lattice.arcs.reserve(arcs.as<FrameArc>().size());
    lattice.transitions.reserve(arcs.as<FrameArc>().size());
    for (const FrameArc &arc : arcs.as<FrameArc>()) {
        int32_t first = int32_t(lattice.transitions.size());
        Weight weight = {arc.graph, arc.acoustic, first, arc.transition != 0};
        lattice.arcs.push_back({arc.source, arc.target, arc.word, weight});
        lattice.transitions.push_back(arc.transition);
    }
    for (const FinalCosts &costs : final_costs.as<FinalCosts>())
        lattice.finals.push_back({costs.graph, costs.acoustic, 0, 0});
    check_and_index(lattice);
    return lattice;
}

// Both are for a lattice that has at most one frame on an arc, and none on a final state.

inline std::vector<FrameArc> frame_arcs(const Lattice &lattice) {
    std::vector<FrameArc> arcs;
    arcs.reserve(lattice.arcs.size());
    for (const auto &[source, target, word, weight] : lattice.arcs) {
        int32_t transition = weight.length ? lattice.alignment(weight)[0] : 0;
        arcs.push_back({source, target, transition, word, weight.graph, weight.acoustic});
    }
    return arcs;
}

inline std::vector<FinalCosts> final_costs(const Lattice &lattice) {
    std::vector<FinalCosts> costs;
    for (const Weight &weight : lattice.finals) costs.push_back({weight.graph, weight.acoustic});
    return costs;
}

}  // namespace lattices
