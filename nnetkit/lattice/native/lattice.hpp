// The one lattice type that all native code works on. It is laid out like CompactLattice in
// lattice.py; a state-level lattice is one whose arcs have at most one transition each.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

namespace lattices {

using State = int32_t;
using Labels = std::vector<int32_t>;

constexpr float INFINITE = std::numeric_limits<float>::infinity();
constexpr int32_t NONE = -1;
constexpr size_t MAX_COUNT = std::numeric_limits<int32_t>::max();

// Reaches Python as an NnetkitError.
struct BadLattice : std::runtime_error {
    using std::runtime_error::runtime_error;
};

constexpr const char *HUGE_COSTS = "the lattice's costs are too large to add up";

template <class T>
struct Span {
    const T *first, *last;
    const T *begin() const { return first; }
    const T *end() const { return last; }
    size_t size() const { return last - first; }
    const T &operator[](size_t position) const { return first[position]; }
};

template <class T>
Span<T> span_of(const std::vector<T> &values) {
    return {values.data(), values.data() + values.size()};
}

// What an arc or a final state adds to a path: two costs, and a transition id for each frame.
struct Weight {
    float graph = 0, acoustic = 0;
    int32_t first = 0, length = 0;  // a range of Lattice::transitions

    double cost() const { return double(graph) + acoustic; }
    bool is_finite() const { return graph != INFINITE && acoustic != INFINITE; }
};

constexpr Weight NOT_FINAL = {INFINITE, INFINITE, 0, 0};

// A sum of the costs of weights. Single precision would lose the differences on a long path.
struct Costs {
    double graph = 0, acoustic = 0;

    double total() const { return graph + acoustic; }
    Costs operator+(const Weight &w) const { return {graph + w.graph, acoustic + w.acoustic}; }
    Costs operator+(const Costs &c) const { return {graph + c.graph, acoustic + c.acoustic}; }
    Costs operator-(const Costs &c) const { return {graph - c.graph, acoustic - c.acoustic}; }
    // Kaldi's order: by the total, and then by the graph cost.
    bool operator<(const Costs &other) const {
        return total() != other.total() ? total() < other.total() : graph < other.graph;
    }
};

struct Arc {
    State source, target;
    int32_t word;
    Weight weight;
};

struct Lattice {
    std::vector<Arc> arcs;
    std::vector<Weight> finals;  // one for each state; state 0 is the start
    Labels transitions;
    std::vector<int32_t> first_arc;  // of each state; see index_arcs()

    State num_states() const { return State(finals.size()); }
    bool is_final(State state) const { return finals[state].is_finite(); }

    Span<Arc> arcs_from(State state) const {
        return {arcs.data() + first_arc[state], arcs.data() + first_arc[state + 1]};
    }

    Span<int32_t> alignment(const Weight &weight) const {
        const int32_t *first = transitions.data() + weight.first;
        return {first, first + weight.length};
    }

    State add_state() {
        if (finals.size() + 1 >= MAX_COUNT) throw BadLattice("the lattice has too many states");
        finals.push_back(NOT_FINAL);
        return num_states() - 1;
    }

    // A weight whose alignment is all that was appended to `transitions` since it had this size.
    Weight weight_since(size_t first, Costs costs) const {
        if (transitions.size() >= MAX_COUNT) throw BadLattice("the lattice has too many frames");
        for (double cost : {costs.graph, costs.acoustic})
            if (std::isfinite(cost) && std::isinf(float(cost))) throw BadLattice(HUGE_COSTS);
        return {float(costs.graph), float(costs.acoustic), int32_t(first),
                int32_t(transitions.size() - first)};
    }

    // `ids` must not point into this lattice.
    void append(Span<int32_t> ids) {
        transitions.insert(transitions.end(), ids.begin(), ids.end());
    }

    Weight new_weight(Costs costs, Span<int32_t> ids) {
        size_t first = transitions.size();
        append(ids);
        return weight_since(first, costs);
    }

    Weight copy_weight(const Lattice &from, const Weight &weight) {
        return new_weight(Costs{} + weight, from.alignment(weight));
    }

    // Groups the arcs by their sources. Call it after the last change, before arcs_from().
    void index_arcs() {
        if (arcs.size() >= MAX_COUNT) throw BadLattice("the lattice has too many arcs");
        first_arc.assign(finals.size() + 1, 0);
        for (const Arc &arc : arcs) ++first_arc[arc.source + 1];
        std::partial_sum(first_arc.begin(), first_arc.end(), first_arc.begin());
        auto by_source = [](const Arc &a, const Arc &b) { return a.source < b.source; };
        if (std::is_sorted(arcs.begin(), arcs.end(), by_source)) return;
        std::vector<Arc> grouped(arcs.size());
        std::vector<int32_t> next = first_arc;
        for (const Arc &arc : arcs) grouped[next[arc.source]++] = arc;
        arcs.swap(grouped);
    }
};

inline void check_weight(const Lattice &lattice, const Weight &weight) {
    if (!(weight.graph > -INFINITE && weight.acoustic > -INFINITE))
        throw BadLattice("the lattice has a cost that is not a number, or is minus infinity");
    if (weight.first < 0 || weight.length < 0 ||
        size_t(weight.first) + weight.length > lattice.transitions.size())
        throw BadLattice("the lattice has an alignment that lies outside its transitions");
}

// Makes a lattice that came from a file or from Python safe for the other functions.
inline void check_and_index(Lattice &lattice) {
    for (const Arc &arc : lattice.arcs) {
        for (State state : {arc.source, arc.target})
            if (state < 0 || state >= lattice.num_states())
                throw BadLattice("the lattice has " + std::to_string(lattice.num_states()) +
                                 " states, but an arc at state " + std::to_string(state));
        if (arc.word < 0) throw BadLattice("the lattice has a negative word id");
        check_weight(lattice, arc.weight);
    }
    for (const Weight &weight : lattice.finals) check_weight(lattice, weight);
    for (int32_t id : lattice.transitions)
        if (id < 0) throw BadLattice("the lattice has a negative transition id");
    lattice.index_arcs();
}

}  // namespace lattices
