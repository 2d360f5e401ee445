// HCL and G, composed as the search goes. No composed state or arc is ever stored.
//
// The arcs and costs are those of OpenFst's composition with lookahead. On the way into a word, a
// path pays in advance for all of G's words that it can still become. Once only one is left, it
// takes that arc of G, and later meets the word in HCL.
#pragma once

#include <memory>
#include <mutex>

#include "lexicon.h"
#include "lookahead_cache.h"

class ComposedGraph {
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
                size_t num_pairs = graph.lexicon_.num_sets * graph.grammar_.num_states();
                cache = std::make_unique<LookaheadCache>(num_pairs);
            } else {
                cache = std::move(graph.idle_caches_.back());
                graph.idle_caches_.pop_back();
            }
        }
        ~Scratch() {
            std::lock_guard lock(graph_.mutex_);
            graph_.idle_caches_.push_back(std::move(cache));
        }

        std::unique_ptr<LookaheadCache> cache;

      private:
        const ComposedGraph &graph_;
    };

    ComposedGraph(const Lexicon &lexicon, FstView g) : lexicon_(lexicon), grammar_(g) {
        // Every path can back off to the unigram state, so all its lookaheads are kept.
        const int32_t unigram = grammar_.unigram_state();
        if (grammar_.state(unigram).num_arcs < lexicon.num_sets / 8) return;
        tabled_state_ = unigram;
        for (uint32_t set = 0; set < lexicon.num_sets; ++set)
            table_.push_back(grammar_.look_ahead(unigram, lexicon.words(set), lexicon.final_label));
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
    template <bool emitting, class Take> void follow_arcs(const State from, float cost,
                                                          const float &cutoff, FrameScores scores,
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

        const FstArc *arcs = lexicon_.fst.arcs_of(hcl_state(from));
        const uint32_t num_arcs = hcl_state(from).num_arcs;
        const uint32_t own_set = from.word == BETWEEN_WORDS ? NO_SET : lexicon_.set_of(from.hcl);
        const float floor = cost + (from.word == BETWEEN_WORDS ? grammar_.lowest_lookahead : 0);
        // Three short loops, so that each has few branches and its cache misses overlap.
        for (uint32_t first = 0; first < num_arcs; first += ARCS_AT_ONCE) {
            Candidate candidates[ARCS_AT_ONCE];
            uint32_t count = 0;
            // Along a word the lookahead can only rise, so most arcs are pruned without it.
            for (uint32_t each = first; each < std::min(num_arcs, first + ARCS_AT_ONCE); ++each) {
                candidates[count].arc = &arcs[each];
                candidates[count].acoustic_cost = scores.cost<emitting>(arcs[each].input);
                count += floor + candidates[count].acoustic_cost + arcs[each].cost < cutoff;
            }
            for (uint32_t each = 0; each < count; ++each) {
                candidates[each].set = lexicon_.set_of(candidates[each].arc->target);
                if (from.g == tabled_state_)
                    __builtin_prefetch(&table_[candidates[each].set]);
                else
                    scratch.cache->prefetch(candidates[each].set, from.g);
            }
            for (uint32_t each = 0; each < count; ++each) {
                const Candidate &next = candidates[each];
                const FstArc &arc = *next.arc;
                auto found = [&](State to, int32_t word, float grammar_cost) {
                    offer(to, emitting ? arc.input : 0, word, arc.cost + grammar_cost,
                          next.acoustic_cost);
                };
                if (arc.output)
                    match_word(from, arc, found);
                else if (next.set == own_set)
                    found(State{arc.target, from.g, from.word, from.lookahead}, 0, 0.0f);
                else
                    narrow_words(from, arc.target, next.set,
                                 cutoff - (cost + next.acoustic_cost + arc.cost), *scratch.cache,
                                 found);
            }
        }
    }

  private:
    static constexpr uint32_t ARCS_AT_ONCE = 128, NO_SET = -1;

    struct Candidate {
        const FstArc *arc;
        float acoustic_cost;
        uint32_t set;  // of the arc's target
    };

    const FstState &hcl_state(const State &state) const { return lexicon_.fst.states[state.hcl]; }

    // These two call found(target, word, G's part of the cost) for each way that G can go along.

    // An arc of HCL that gives a word.
    template <class Found>
    void match_word(const State &from, const FstArc &arc, Found found) const {
        if (from.word > 0) {
            if (arc.output == from.word)
                found(State{arc.target, from.g, BETWEEN_WORDS, 0}, 0, 0.0f);
            return;
        }
        uint32_t number = grammar_.seek(from.g, arc.output);
        for (; number < grammar_.end_arc(from.g) && grammar_.label(number) == arc.output;
             ++number) {
            const FstArc &match = grammar_.arc(number);
            found(State{arc.target, match.target, BETWEEN_WORDS, 0}, match.output,
                  match.cost - from.lookahead);
        }
    }

    // An arc of HCL after which only the words of `set` are possible. `room` is what the beam
    // leaves for G's cost.
    template <class Found> void narrow_words(const State &from, int32_t target, uint32_t set,
                                             float room, LookaheadCache &cache, Found found) const {
        if (from.word > 0) {
            if (lexicon_.words(set).contains(from.word))
                found(State{target, from.g, from.word, 0}, 0, 0.0f);
            return;
        }
        auto is_costly = [&] {
            return std::min(lexicon_.words(set).size, uint32_t(grammar_.state(from.g).num_arcs)) >
                   8;
        };
        auto compute = [&] {
            return grammar_.look_ahead(from.g, lexicon_.words(set), lexicon_.final_label);
        };
        const Lookahead ahead =
            from.g == tabled_state_ ? table_[set] : cache.get(set, from.g, is_costly, compute);
        const float rise = ahead.cost - from.lookahead;
        if (!(rise < room)) return;
        if (ahead.only_arc < 0)
            return found(State{target, from.g, WORD_UNKNOWN, ahead.cost}, 0, rise);
        const FstArc &only = grammar_.arc(ahead.only_arc);
        found(State{target, only.target, only.input, 0}, only.output, rise);
    }

    const Lexicon &lexicon_;
    Grammar grammar_;
    int32_t tabled_state_ = -1;
    std::vector<Lookahead> table_;
    mutable std::mutex mutex_;
    mutable std::vector<std::unique_ptr<LookaheadCache>> idle_caches_;
};
