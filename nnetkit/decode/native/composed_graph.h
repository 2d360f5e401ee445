// HCL and G, composed as the search goes. No composed state or arc is ever stored.
//
// The arcs and costs are those of OpenFst's composition with lookahead. On the way into a word, a
// path pays in advance for all of G's words that it can still become. Once only one is left, it
// takes that arc of G, and later meets the word in HCL.
#pragma once

#include <memory>
#include <mutex>

#include "grammar.h"

// HCL, with the words that each of its states can reach. Many grammars may share it.
class Lexicon {
  public:
    Lexicon(FstView hcl, const int32_t *set_of_state, const int64_t *set_starts, int64_t num_sets,
            const Interval *intervals, int32_t final_label, const uint8_t *is_epsilon)
        : fst(hcl), num_sets(num_sets), final_label(final_label), set_starts_(set_starts),
          intervals_(intervals), facts_(hcl.num_states) {
        for (int64_t number = 0; number < hcl.num_states; ++number) {
            const FstState &state = hcl.states[number];
            const FstArc *arcs = hcl.arcs_of(state);
            uint32_t has_epsilons = 0;
            for (uint32_t each = 0; each < state.num_arcs; ++each)
                has_epsilons |= is_epsilon[arcs[each].input];
            facts_[number] = uint32_t(set_of_state[number]) << 1 | has_epsilons;
        }
    }

    uint32_t set_of(int32_t state) const { return facts_[state] >> 1; }
    bool has_epsilons(int32_t state) const { return facts_[state] & 1; }
    WordSet words(uint32_t set) const {
        return {intervals_ + set_starts_[set], intervals_ + set_starts_[set + 1]};
    }

    const FstView fst;
    const int64_t num_sets;
    const int32_t final_label;

  private:
    const int64_t *set_starts_;
    const Interval *intervals_;
    std::vector<uint32_t> facts_;  // both in one number, to cost one cache miss
};

class ComposedGraph {
    struct CacheEntry {
        uint32_t set = -1;
        int32_t g = -1;
        Lookahead value;
    };
    using Cache = std::vector<CacheEntry>;
    static constexpr size_t MAX_CACHE_ENTRIES = 1 << 17;  // 2 MB; more is no faster

  public:
    static constexpr int32_t BETWEEN_WORDS = -1, WORD_UNKNOWN = 0;

    struct State {
        int32_t hcl, g;
        int32_t word;     // one of the two above, or the word that G has taken and HCL has not
        float lookahead;  // paid in advance; it follows from the rest

        bool operator==(const State &other) const {
            return hcl == other.hcl && g == other.g && word == other.word;
        }
        uint64_t hash() const {
            return ((uint64_t(hcl) << 32 | uint32_t(g)) + uint32_t(word) * 0x632BE5ABull) *
                   0x9E3779B97F4A7C15u;
        }
    };

    // A cache of lookaheads, on loan while a search runs. So there are as many caches as threads
    // that decode at once, however many searches are open.
    class Scratch {
      public:
        explicit Scratch(const ComposedGraph &graph) : graph_(graph) {
            std::lock_guard lock(graph.mutex_);
            if (graph.idle_caches_.empty()) {
                cache.resize(graph.cache_entries_);
            } else {
                cache = std::move(graph.idle_caches_.back());
                graph.idle_caches_.pop_back();
            }
        }
        ~Scratch() {
            std::lock_guard lock(graph_.mutex_);
            graph_.idle_caches_.push_back(std::move(cache));
        }

        Cache cache;

      private:
        const ComposedGraph &graph_;
    };

    ComposedGraph(const Lexicon &lexicon, FstView g) : lexicon_(lexicon), grammar_(g) {
        size_t pairs = size_t(lexicon.num_sets) * g.num_states;
        while (cache_entries_ < std::min(2 * pairs, MAX_CACHE_ENTRIES)) cache_entries_ *= 2;
    }

    State start() const { return {lexicon_.fst.start, grammar_.start(), BETWEEN_WORDS, 0}; }

    float final_cost(const State &state) const {
        if (state.word > 0) return INFINITE_COST;
        return hcl_state(state).final_cost + grammar_.state(state.g).final_cost - state.lookahead;
    }

    bool has_epsilons(const State &state) const {
        return state.word == BETWEEN_WORDS || lexicon_.has_epsilons(state.hcl);
    }

    void prefetch_state(const State &state) const { __builtin_prefetch(&hcl_state(state)); }
    void prefetch_arcs(const State &state) const {
        __builtin_prefetch(lexicon_.fst.arcs_of(hcl_state(state)));
    }

    // As in WholeGraph.
    template <bool emitting, class Take>
    void follow_arcs(const State from, float cost, const float &cutoff, FrameScores scores,
                     Scratch &scratch, Take take) const {
        auto offer = [&](State to, int32_t transition, int32_t word, float graph, float acoustic) {
            if (cost + acoustic + graph < cutoff) take(to, transition, word, graph, acoustic);
        };
        if (!emitting && from.word == BETWEEN_WORDS) {
            uint32_t number = grammar_.state(from.g).first_arc;
            for (; number < grammar_.first_word_arc(from.g); ++number) {  // back-off arcs
                const FstArc &arc = grammar_.arc(number);
                offer({from.hcl, arc.target, BETWEEN_WORDS, 0}, 0, arc.output, arc.cost, 0);
            }
        }
        if (!emitting && !lexicon_.has_epsilons(from.hcl)) return;

        // Along a word the lookahead can only rise. So most arcs are pruned without computing it.
        float floor = cost + (from.word == BETWEEN_WORDS ? grammar_.lowest_lookahead(from.g) : 0);
        const FstArc *arc = lexicon_.fst.arcs_of(hcl_state(from));
        for (const FstArc *end = arc + hcl_state(from).num_arcs; arc != end; ++arc) {
            float acoustic = scores.cost<emitting>(arc->input);
            if (!(floor + acoustic + arc->cost < cutoff)) continue;
            compose(from, *arc, scratch.cache, [&](State to, int32_t word, float grammar_cost) {
                offer(to, emitting ? arc->input : 0, word, arc->cost + grammar_cost, acoustic);
            });
        }
    }

  private:
    const FstState &hcl_state(const State &state) const { return lexicon_.fst.states[state.hcl]; }

    // Calls found(target, word, G's part of the cost) for each way that G can go with this arc.
    template <class Found>
    void compose(const State &from, const FstArc &arc, Cache &cache, Found found) const {
        const int32_t target = arc.target, word = arc.output;
        if (word && from.word > 0) {
            if (word == from.word) found(State{target, from.g, BETWEEN_WORDS, 0}, 0, 0.0f);
        } else if (word) {
            uint32_t number = grammar_.seek(from.g, grammar_.first_word_arc(from.g), word);
            for (; number < grammar_.end_arc(from.g); ++number) {
                const FstArc &match = grammar_.arc(number);
                if (match.input != word) break;
                State to{target, match.target, BETWEEN_WORDS, 0};
                found(to, match.output, match.cost - from.lookahead);
            }
        } else {
            uint32_t set = lexicon_.set_of(target);
            bool reaches_the_same = from.word != BETWEEN_WORDS && set == lexicon_.set_of(from.hcl);
            if (reaches_the_same || (from.word > 0 && lexicon_.words(set).contains(from.word)))
                return found(State{target, from.g, from.word, from.lookahead}, 0, 0.0f);
            if (from.word > 0) return;
            Lookahead ahead = cached_lookahead(set, from.g, cache);
            if (ahead.only_arc < 0) {
                found(State{target, from.g, WORD_UNKNOWN, ahead.cost}, 0, ahead.cost - from.lookahead);
            } else {
                const FstArc &only = grammar_.arc(ahead.only_arc);
                found(State{target, only.target, only.input, 0}, only.output, only.cost - from.lookahead);
            }
        }
    }

    Lookahead cached_lookahead(uint32_t set, int32_t g, Cache &cache) const {
        // Sets that follow one state have near numbers, and so share cache lines.
        CacheEntry &entry = cache[(set + (uint32_t(g) * 0x9E3779B1u >> 15)) & (cache_entries_ - 1)];
        if (entry.set != set || entry.g != g)
            entry = {set, g, grammar_.look_ahead(g, lexicon_.words(set), lexicon_.final_label)};
        return entry.value;
    }

    const Lexicon &lexicon_;
    Grammar grammar_;
    size_t cache_entries_ = 64;
    mutable std::mutex mutex_;
    mutable std::vector<Cache> idle_caches_;
};
