// Lookaheads that were computed lately, by word set and state of G. Without it the search takes
// many times as long. Its size is fixed: a new entry replaces the one in its slot.
#pragma once

#include "grammar.h"

class LookaheadCache {
  public:
    // Both tables together take at most 8 MB.
    explicit LookaheadCache(size_t num_pairs)
        : recent_(num_pairs, 1 << 18), costly_(num_pairs, 1 << 18) {}

    void prefetch(uint32_t set, int32_t g) const { __builtin_prefetch(&recent_.slot(set, g)); }

    template <class IsCostly, class Compute>
    Lookahead get(uint32_t set, int32_t g, IsCostly is_costly, Compute compute) {
        // Most lookaheads are cheap, and would soon push out the few that took long.
        return recent_.get(set, g,
                           [&] { return is_costly() ? costly_.get(set, g, compute) : compute(); });
    }

  private:
    class Table {
        struct Entry {
            uint64_t key;  // never 0, which marks a free slot
            Lookahead value;
        };

      public:
        Table(size_t wanted, size_t most) : size_(size_for(wanted, most)), entries_(size_) {}

        // The sets that follow one state have near numbers, and so share cache lines.
        Entry &slot(uint32_t set, int32_t g) const {
            return entries_[(set + (g * 0x9E3779B97F4A7C15u >> 40)) & (size_ - 1)];
        }

        template <class Compute> Lookahead get(uint32_t set, int32_t g, Compute compute) {
            const uint64_t key = uint64_t(set + 1) << 32 | uint32_t(g);
            Entry &entry = slot(set, g);
            if (__builtin_expect(entry.key != key, false)) entry = {key, compute()};
            return entry.value;
        }

      private:
        static size_t size_for(size_t wanted, size_t most) {
            while (most > 64 && most / 4 > wanted) most /= 2;
            return most;
        }

        size_t size_;
        LargeArray<Entry> entries_;
    };

    Table recent_, costly_;
};
