// Looks words up in a const-arpa model; const_arpa.py describes the layout.
#pragma once

#include <cstring>

#include "compose.hpp"

namespace lm {

// An array in a mapped file. It need not be aligned, and the file's indexes are checked on use:
// to check them all beforehand would read gigabytes of which a lattice needs a few pages.
template <class T>
struct UntrustedArray {
    const unsigned char *bytes;
    int64_t size;

    T at(int64_t index) const {
        if (index < 0 || index >= size)
            throw std::invalid_argument("is damaged: a link leads outside it");
        T value;
        std::memcpy(&value, bytes + index * sizeof(T), sizeof(T));
        return value;
    }
};

struct ConstArpaView {
    int32_t bos, eos, unk, order;
    UntrustedArray<int32_t> nodes;
    UntrustedArray<int64_t> unigram_nodes, far_nodes;
};

// A state is the longest recent history for which the model lists a next word. As in Kaldi, the
// back-off weights of longer ones are not counted, and an unknown word leaves no history.
class ConstArpaScorer {
public:
    explicit ConstArpaScorer(const ConstArpaView &model) : model_(model) {
        int64_t node = unigram(model.bos);
        histories_.push_back(model.order > 1 && node != NO_NODE ? History{node} : History{});
    }

    Step step(int32_t state, int32_t word, int32_t /* the graph's next state */) {
        bool is_known = unigram(word) != NO_NODE;
        double cost = -log_prob(histories_[state], is_known || model_.unk < 0 ? word : model_.unk);
        if (!is_known) next_.clear();
        while (!next_.empty() && (next_.size() >= size_t(model_.order) || !has_children(next_[0])))
            next_.erase(next_.begin());
        auto [entry, is_new] =
            states_.try_emplace(next_.empty() ? NO_NODE : next_[0], histories_.size());
        if (is_new) histories_.push_back(next_);
        return {entry->second, cost};
    }

    double final_cost(int32_t state) { return -log_prob(histories_[state], model_.eos); }

private:
    static constexpr int64_t NO_NODE = -1, HEAD = 3;

    // The node of a history, then that of the history less its first word, and so on down to one
    // word. The shorter ones may be NO_NODE.
    using History = std::vector<int64_t>;

    struct Child {
        bool exists = false;
        int64_t node = NO_NODE;
        float log_prob = 0;
    };

    // It also leaves, in `next_`, the history with the word appended.
    double log_prob(const History &history, int32_t word) {
        next_.clear();
        double total = 0;
        bool is_found = false;
        for (int64_t node : history) {
            Child child = node == NO_NODE ? Child{} : find_child(node, word);
            next_.push_back(child.node);
            if (is_found || node == NO_NODE) continue;
            total += child.exists ? child.log_prob : as_log(model_.nodes.at(node + 1));
            is_found = child.exists;
        }
        int64_t node = unigram(word);
        next_.push_back(node);
        if (is_found) return total;
        return node == NO_NODE ? -INFINITY : total + as_log(model_.nodes.at(node));
    }

    Child find_child(int64_t node, int32_t word) const {
        int64_t low = 0, high = num_children(node);
        while (low < high) {
            int64_t middle = (low + high) / 2, slot = node + HEAD + 2 * middle;
            int32_t found = model_.nodes.at(slot);
            if (found == word) return follow(node, model_.nodes.at(slot + 1));
            if (found < word)
                low = middle + 1;
            else
                high = middle;
        }
        return {};
    }

    Child follow(int64_t parent, int32_t link) const {
        if (link % 2 == 0) return {true, NO_NODE, as_log(link)};
        int64_t half = link / 2;
        int64_t node = half > 0 ? parent + half : node_at(model_.far_nodes.at(-half));
        return {true, node, as_log(model_.nodes.at(node))};
    }

    int64_t unigram(int32_t word) const {
        return word < model_.unigram_nodes.size ? node_at(model_.unigram_nodes.at(word)) : NO_NODE;
    }

    // For an entry of either table.
    int64_t node_at(int64_t place_plus_one) const {
        if (place_plus_one < 0 || place_plus_one > model_.nodes.size)
            throw std::invalid_argument("is damaged: a link leads outside it");
        return place_plus_one - 1;
    }

    int64_t num_children(int64_t node) const {
        int64_t count = model_.nodes.at(node + 2);
        if (count < 0 || node + HEAD + 2 * count > model_.nodes.size)
            throw std::invalid_argument("is damaged: a list of n-grams runs past its end");
        return count;
    }

    bool has_children(int64_t node) const { return node != NO_NODE && num_children(node) > 0; }

    static float as_log(int32_t bits) {
        float value;
        std::memcpy(&value, &bits, sizeof value);
        if (!(value < 1e31f))
            throw std::invalid_argument("is damaged: a probability is not a number");
        return value;
    }

    const ConstArpaView model_;
    std::vector<History> histories_;               // by state
    std::unordered_map<int64_t, int32_t> states_;  // by the node of the whole history
    History next_;
};

}  // namespace lm
