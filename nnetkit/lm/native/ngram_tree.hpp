// Builds the arrays of ngrams.py, one order at a time.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace lm {

struct Ngram {
    int32_t parent, word;
    float log_prob, log_backoff;

    uint64_t key() const { return uint64_t(parent) << 32 | uint32_t(word); }
};

class NgramTree {
public:
    static constexpr int32_t ROOT = 0, MISSING = -1;

    std::vector<Ngram> ngrams = {{-1, 0, 0, 0}};
    std::vector<int64_t> order_starts = {0, 1};

    // `parent` must be at least two orders below the one that is being added.
    int32_t child(int32_t parent, int32_t word) const {
        auto first = ngrams.begin() + first_child_[parent];
        auto end = ngrams.begin() + first_child_[parent + 1];
        auto found = std::partition_point(first, end, [&](auto &each) { return each.word < word; });
        return found != end && found->word == word ? int32_t(found - ngrams.begin()) : MISSING;
    }

    // Sorts what was appended to `ngrams` since the last call. Of n-grams with the same words the
    // first stays, and `on_repeat` is called with it and with each other one.
    template <class OnRepeat>
    void finish_order(OnRepeat on_repeat) {
        auto first = ngrams.begin() + order_starts.back();
        auto by_key = [](const Ngram &a, const Ngram &b) { return a.key() < b.key(); };
        if (!std::is_sorted(first, ngrams.end(), by_key))
            std::stable_sort(first, ngrams.end(), by_key);
        auto is_repeat = [&](const Ngram &kept, const Ngram &other) {
            if (kept.key() == other.key()) on_repeat(kept, other);
            return kept.key() == other.key();
        };
        ngrams.erase(std::unique(first, ngrams.end(), is_repeat), ngrams.end());

        // The order below has all its children by now.
        size_t next = order_starts.back();
        for (int64_t parent = first_child_.size() - 1; parent < order_starts.back(); ++parent) {
            while (next < ngrams.size() && ngrams[next].parent == parent) ++next;
            first_child_.push_back(int32_t(next));
        }
        order_starts.push_back(ngrams.size());
    }

    std::vector<int32_t> words_of(Ngram ngram) const {
        std::vector<int32_t> words;
        for (; ngram.parent >= 0; ngram = ngrams[ngram.parent])
            words.insert(words.begin(), ngram.word);
        return words;
    }

private:
    std::vector<int32_t> first_child_ = {1};  // of each n-gram, and then the end
};

}  // namespace lm
