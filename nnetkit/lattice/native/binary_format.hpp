// What follows the header in a binary lattice, which is an OpenFst "vector" FST.
//
//   state    final weight, int64 number of arcs, the arcs
//   arc      int32 input label, int32 output label, weight, int32 target
//   weight   graph cost, acoustic cost; in a compact lattice also an int32 count and that many ids
//
// The labels are a transition id and a word, or in a compact lattice the word twice.
#pragma once

#include <cstring>

#include "lattice.hpp"

namespace lattices {

// Takes the bytes in pieces, since nothing says where in a pipe the lattice ends.
class BinaryReader {
public:
    Lattice lattice;

    BinaryReader(int32_t num_states, bool is_compact, bool has_doubles)
        : states_left_(num_states), is_compact_(is_compact), has_doubles_(has_doubles) {}

    // How many bytes the next call of feed() needs at least; 0 at the end of the lattice.
    size_t wanted() const {
        size_t weight_bytes = (has_doubles_ ? 16 : 8) + (is_compact_ ? 4 : 0);
        if (ids_left_) return 4;
        switch (next_) {
            case FINAL_WEIGHT: return states_left_ ? weight_bytes : 0;
            case ARC_COUNT: return 8;
            case ARC: return 8 + weight_bytes;
            default: return 4;
        }
    }

    // Returns how many of the bytes it has used.
    size_t feed(const char *data, size_t size) {
        at_ = data;
        for (size_t needed; (needed = wanted()) && needed <= size_t(data + size - at_);) {
            if (ids_left_)
                read_ids(std::min(ids_left_, size_t(data + size - at_) / 4));
            else
                read_field();
        }
        return at_ - data;
    }

private:
    enum Field { FINAL_WEIGHT, ARC_COUNT, ARC, TARGET };

    template <class T>
    T take() {
        T value;
        std::memcpy(&value, at_, sizeof value);
        at_ += sizeof value;
        return value;
    }

    void read_ids(size_t count) {
        size_t first = lattice.transitions.size();
        lattice.transitions.resize(first + count);
        std::memcpy(&lattice.transitions[first], at_, 4 * count);
        at_ += 4 * count;
        ids_left_ -= count;
    }

    Weight read_weight() {
        Costs costs;
        costs.graph = has_doubles_ ? take<double>() : take<float>();
        costs.acoustic = has_doubles_ ? take<double>() : take<float>();
        Weight weight = lattice.weight_since(lattice.transitions.size(), costs);
        if (is_compact_) weight.length = take<int32_t>();
        if (weight.length < 0) throw BadLattice("an alignment has a negative length");
        ids_left_ = weight.length;
        return weight;
    }

    void read_arc() {
        int32_t input = take<int32_t>(), word = take<int32_t>();
        Weight weight = read_weight();
        if (is_compact_ && input != word) throw BadLattice("an arc has two different words");
        if (!is_compact_ && input) {
            lattice.transitions.push_back(input);
            weight.length = 1;
        }
        lattice.arcs.push_back({lattice.num_states() - 1, NONE, word, weight});
    }

    void read_field() {
        switch (next_) {
            case FINAL_WEIGHT:
                lattice.finals.push_back(read_weight());
                --states_left_;
                next_ = ARC_COUNT;
                return;
            case ARC:
                read_arc();
                next_ = TARGET;
                return;
            case ARC_COUNT:
                arcs_left_ = take<uint64_t>();
                if (arcs_left_ >= MAX_COUNT) throw BadLattice("a state claims too many arcs");
                break;
            case TARGET:
                lattice.arcs.back().target = take<int32_t>();
                --arcs_left_;
        }
        next_ = arcs_left_ ? ARC : FINAL_WEIGHT;
    }

    size_t states_left_, arcs_left_ = 0, ids_left_ = 0;
    bool is_compact_, has_doubles_;
    Field next_ = FINAL_WEIGHT;
    const char *at_ = nullptr;
};

inline std::string to_binary(const Lattice &lattice, bool is_compact) {
    std::string data;
    auto put = [&](auto value) { data.append(reinterpret_cast<char *>(&value), sizeof value); };
    auto put_weight = [&](const Weight &weight) {
        put(weight.graph);
        put(weight.acoustic);
        if (!is_compact) return;
        put(weight.length);
        Span<int32_t> ids = lattice.alignment(weight);
        data.append(reinterpret_cast<const char *>(ids.begin()), 4 * ids.size());
    };
    for (State state = 0; state < lattice.num_states(); ++state) {
        put_weight(lattice.is_final(state) ? lattice.finals[state] : NOT_FINAL);
        put(int64_t(lattice.arcs_from(state).size()));
        for (const Arc &arc : lattice.arcs_from(state)) {
            put(is_compact ? arc.word : arc.weight.length ? lattice.alignment(arc.weight)[0] : 0);
            put(arc.word);
            put_weight(arc.weight);
            put(arc.target);
        }
    }
    return data;
}

}  // namespace lattices
