// Sequences of transition ids, kept as the nodes of a prefix tree.
//
// Determinization extends alignments, finds what several have in common, and compares what is left
// of them. Here none of that copies a sequence: a common prefix is a common ancestor, and each node
// has a polynomial hash from which that of any stretch that ends in it follows in constant time.
#pragma once

#include "lattice.hpp"

namespace lattices {

class AlignmentTree {
public:
    using Node = int32_t;
    static constexpr Node EMPTY = 0;

    size_t size() const { return nodes_.size(); }

    Node extend(Node node, Span<int32_t> ids) {
        for (int32_t id : ids) node = child(node, id);
        return node;
    }

    // Forgets the nodes that were made since the tree had this size.
    void shrink_to(size_t size) {
        for (; nodes_.size() > size; nodes_.pop_back())
            nodes_[nodes_.back().parent].newest_child = nodes_.back().older_sibling;
    }

    // The longest common prefix of the `alignment` members of some items. It visits no node twice.
    template <class Items>
    Node common_prefix(const Items &items) {
        ++visit_;
        Node prefix = items[0].alignment;
        nodes_[prefix].visit = visit_;
        for (const auto &item : items) {
            // The visited nodes all lie at or below `prefix`.
            for (Node node = item.alignment; nodes_[node].visit != visit_;) {
                if (nodes_[node].length > nodes_[prefix].length) {
                    nodes_[node].visit = visit_;
                    node = nodes_[node].parent;
                } else {
                    prefix = nodes_[prefix].parent;
                    nodes_[prefix].visit = visit_;
                }
            }
        }
        return prefix;
    }

    // A 61-bit hash of the ids that follow `prefix` in `node`.
    uint64_t hash_after(Node prefix, Node node) {
        size_t length = nodes_[node].length - nodes_[prefix].length;
        while (powers_.size() <= length) powers_.push_back(times(powers_.back(), BASE));
        return reduce(nodes_[node].hash + MODULUS - times(nodes_[prefix].hash, powers_[length]));
    }

    // Appends the ids that follow `prefix` in `node`.
    void copy_after(Node prefix, Node node, Labels &ids) const {
        ids.resize(ids.size() + nodes_[node].length - nodes_[prefix].length);
        for (auto last = ids.rbegin(); node != prefix; node = nodes_[node].parent)
            *last++ = nodes_[node].id;
    }

private:
    struct Entry {
        uint64_t hash;
        Node parent, newest_child, older_sibling;
        int32_t id, length;
        uint32_t visit;
    };

    static constexpr uint64_t MODULUS = (uint64_t(1) << 61) - 1, BASE = 0x0b7e151628aed2a7;

    static uint64_t reduce(uint64_t value) { return value >= MODULUS ? value - MODULUS : value; }

    static uint64_t times(uint64_t a, uint64_t b) {
        __uint128_t product = __uint128_t(a) * b;
        return reduce(uint64_t(product & MODULUS) + uint64_t(product >> 61));
    }

    Node child(Node parent, int32_t id) {
        Entry above = nodes_[parent];
        for (Node node = above.newest_child; node != NONE; node = nodes_[node].older_sibling)
            if (nodes_[node].id == id) return node;
        if (nodes_.size() >= MAX_COUNT) throw std::bad_alloc();
        uint64_t hash = reduce(times(above.hash, BASE) + uint64_t(id) + 1);
        nodes_.push_back({hash, parent, NONE, above.newest_child, id, above.length + 1, 0});
        return nodes_[parent].newest_child = Node(nodes_.size() - 1);
    }

    std::vector<Entry> nodes_ = {{0, NONE, NONE, NONE, 0, 0, 0}};
    std::vector<uint64_t> powers_ = {1};  // of BASE
    uint32_t visit_ = 0;
};

}  // namespace lattices
