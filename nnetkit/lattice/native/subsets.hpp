// The sets of input states that the states of a determinized lattice stand for.
#pragma once

#include <unordered_map>

#include "alignment_tree.hpp"

namespace lattices {

// The best path to one input state, among those with some sequence of words.
struct Member {
    State state;
    AlignmentTree::Node alignment;
    Costs costs;
};

using Subset = std::vector<Member>;  // in the order of their states

// What all members of a subset have in common, and what can thus go on the arc that leads to it.
struct SharedPart {
    AlignmentTree::Node alignment;
    Costs costs;
};

// Takes the lowest costs off all members. Their alignments stay whole.
inline SharedPart take_shared_part(Subset &subset, AlignmentTree &tree) {
    Costs lowest = subset[0].costs;
    for (const Member &member : subset) lowest = std::min(lowest, member.costs);
    for (Member &member : subset) member.costs = member.costs - lowest;
    return {tree.common_prefix(subset), lowest};
}

// Numbers subsets from 0. Two are the same if their members are, apart from the shared part.
class SubsetTable {
public:
    explicit SubsetTable(double delta) : delta_(delta) {}

    size_t bytes() const { return costs_.size() * sizeof(RoughCosts) + entries_.size() * 48; }

    // The subset's number, and whether it is new.
    std::pair<int32_t, bool> add(const Subset &subset, SharedPart shared, AlignmentTree &tree) {
        uint64_t hash = subset.size();
        for (const Member &member : subset) {
            hash = mix(hash + member.state);
            hash = mix(hash + tree.hash_after(shared.alignment, member.alignment));
        }
        int32_t &newest = newest_with_hash_.try_emplace(hash, NONE).first->second;
        int32_t number = newest;
        for (int tries = 0; number != NONE && tries < MAX_TRIES; ++tries) {
            if (has_same_costs(entries_[number], subset)) return {number, false};
            number = entries_[number].older;
        }
        entries_.push_back({costs_.size(), int32_t(subset.size()), newest});
        for (const Member &member : subset)
            costs_.push_back({float(member.costs.total()), float(member.costs.graph)});
        newest = int32_t(entries_.size() - 1);
        return {newest, true};
    }

private:
    // Subsets that differ only in costs are searched in turn. Missing one makes a needless state,
    // but no wrong path, so the search may stop before it makes the whole run quadratic.
    static constexpr int MAX_TRIES = 256;

    struct RoughCosts {
        float total, graph;
    };
    struct Entry {
        size_t first_costs;
        int32_t size, older;
    };

    static uint64_t mix(uint64_t value) {
        __uint128_t product = __uint128_t(value ^ 0x243f6a8885a308d3) * 0x9e3779b97f4a7c15;
        return uint64_t(product) ^ uint64_t(product >> 64);
    }

    bool has_same_costs(const Entry &entry, const Subset &subset) const {
        if (size_t(entry.size) != subset.size()) return false;
        const RoughCosts *known = &costs_[entry.first_costs];
        for (const Member &member : subset) {
            if (std::abs(known->total - float(member.costs.total())) > delta_ ||
                std::abs(known->graph - float(member.costs.graph)) > delta_)
                return false;
            ++known;
        }
        return true;
    }

    double delta_;
    std::unordered_map<uint64_t, int32_t> newest_with_hash_;
    std::vector<Entry> entries_;
    std::vector<RoughCosts> costs_;
};

}  // namespace lattices
