// Gives each word sequence the cost of its cheapest path through an FST such as G.fst.
//
// A back-off arc may be taken even where the n-gram exists, so a sequence has several paths. A
// state of the scorer is therefore a set of the FST's states, each with its cost above the best.
// Only the sets that a graph of words reaches are made, and the FST itself is never copied.
#pragma once

#include <algorithm>
#include <map>

#include "../../fst/native/layout.h"
#include "compose.hpp"

namespace lm {

// How the arcs of an FST are labelled.
struct LabelSurvey {
    bool is_sorted = true;       // by input
    bool changes_words = false;  // some arc's output is not its input, back-off arcs aside
    int32_t backoff_label = 0;   // the input of the arcs without an output: #0 in Kaldi's G.fst
};

inline LabelSurvey survey_labels(const FstView &fst) {
    LabelSurvey survey;
    for (int64_t state = 0; state < fst.num_states; ++state) {
        const FstArc *arcs = fst.arcs_of(fst.states[state]);
        for (uint32_t at = 0; at < fst.states[state].num_arcs; ++at) {
            if (at > 0 && arcs[at].input < arcs[at - 1].input) survey.is_sorted = false;
            if (arcs[at].input == arcs[at].output) continue;
            if (arcs[at].output == 0 && survey.backoff_label == 0)
                survey.backoff_label = arcs[at].input;
            if (arcs[at].output != 0 || arcs[at].input != survey.backoff_label)
                survey.changes_words = true;
        }
    }
    return survey;
}

// The FST is sorted by input, and its inputs 0 and `backoff_label` take no word.
class FstScorer {
public:
    FstScorer(const FstView &fst, int32_t backoff_label, const WordGraph &graph)
        : fst_(fst), backoff_label_(backoff_label), graph_(graph) {
        reach(fst.start, 0);
        follow_epsilons();
        subsets_.push_back(reached_);
    }

    Step step(int32_t state, int32_t word, int32_t next_graph_state) {
        reached_.clear();
        positions_.clear();
        for (const Member &member : subsets_[state])
            for (const FstArc &arc : arcs_with(member.state, word))
                if (arc.output == word) reach(arc.target, member.cost + arc.cost);
        follow_epsilons();

        // Sets that differ only in members which lead nowhere would split the graph needlessly.
        auto is_useless = [&](const Member &member) {
            return !goes_on(member.state, next_graph_state);
        };
        reached_.erase(std::remove_if(reached_.begin(), reached_.end(), is_useless),
                       reached_.end());
        double best = INFINITY;
        for (const Member &member : reached_) best = std::min(best, member.cost);
        if (best == INFINITY) return {0, INFINITY};

        key_.clear();
        for (Member &member : reached_) {
            member.cost -= best;
            key_.emplace_back(member.state, std::round(member.cost / COST_RESOLUTION));
        }
        std::sort(key_.begin(), key_.end());
        auto [entry, is_new] = numbers_.try_emplace(key_, subsets_.size());
        if (is_new) subsets_.push_back(reached_);
        if (is_new && (num_members_ += reached_.size()) > MAX_COMPOSED_ARCS)
            throw std::invalid_argument("has too many paths for the words of this lattice");
        return {entry->second, best};
    }

    double final_cost(int32_t state) const {
        double best = INFINITY;
        for (const Member &member : subsets_[state])
            best = std::min(best, member.cost + fst_.states[member.state].final_cost);
        return best;
    }

private:
    static constexpr double COST_RESOLUTION = 1.0 / 1024;  // as in Kaldi's determinization

    struct Member {
        int32_t state;
        double cost;
    };

    struct Arcs {
        const FstArc *first, *last;
        const FstArc *begin() const { return first; }
        const FstArc *end() const { return last; }
    };

    Arcs arcs_with(int32_t state, int32_t label) const {
        const FstArc *all = fst_.arcs_of(fst_.states[state]),
                     *end = all + fst_.states[state].num_arcs;
        const FstArc *first =
            std::partition_point(all, end, [&](auto &arc) { return arc.input < label; });
        const FstArc *last = first;
        while (last != end && last->input == label) ++last;
        return {first, last};
    }

    // Whether the FST can take, from this state, anything that the graph does next.
    bool goes_on(int32_t state, int32_t graph_state) const {
        if (graph_.is_final[graph_state] && fst_.states[state].final_cost != INFINITY) return true;
        for (int32_t arc = graph_.first_arc[graph_state]; arc < graph_.first_arc[graph_state + 1];
             ++arc)
            if (Arcs found = arcs_with(state, graph_.words[arc]); found.first != found.last)
                return true;
        return false;
    }

    // True if it is a cheaper way to a state that was reached before.
    bool reach(int32_t state, double cost) {
        if (cost == INFINITY) return false;
        auto [entry, is_new] = positions_.try_emplace(state, reached_.size());
        if (is_new) reached_.push_back({state, cost});
        if (is_new || cost >= reached_[entry->second].cost) return false;
        reached_[entry->second].cost = cost;
        return true;
    }

    // Bellman and Ford's method, since a back-off cost may be negative.
    void follow_epsilons() {
        for (size_t round = 0;; ++round) {
            bool has_improved = false;
            for (size_t at = 0; at < reached_.size(); ++at) {
                Member member = reached_[at];
                for (int32_t label : {0, backoff_label_}) {
                    for (const FstArc &arc : arcs_with(member.state, label))
                        if (arc.output == 0)
                            has_improved |= reach(arc.target, member.cost + arc.cost);
                    if (backoff_label_ == 0) break;
                }
            }
            if (!has_improved) return;
            if (round > reached_.size())
                throw std::invalid_argument("has a cycle of epsilon arcs whose cost is negative");
        }
    }

    const FstView fst_;
    const int32_t backoff_label_;
    const WordGraph graph_;

    using Key = std::vector<std::pair<int32_t, double>>;  // a set, with rounded costs
    std::vector<std::vector<Member>> subsets_;            // by the scorer's state
    std::map<Key, int32_t> numbers_;
    size_t num_members_ = 0;

    // The set that is being made.
    std::vector<Member> reached_;
    std::unordered_map<int32_t, size_t> positions_;  // in `reached_`, by state
    Key key_;
};

}  // namespace lm
