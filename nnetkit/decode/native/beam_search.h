// Token passing, a frame at a time, with the pruning rules of Kaldi's lattice decoder.
#pragma once

#include "trellis.h"

struct SearchSettings {
    float acoustic_scale, beam, beam_delta, lattice_beam;
    int32_t max_active, min_active;
    const int32_t *pdf_of_label;  // `num_pdfs` for a label that takes no frame
    int32_t num_pdfs;
};

// What does not depend on the kind of graph.
class Search {
  public:
    explicit Search(SearchSettings settings)
        : trellis(settings.lattice_beam), settings_(settings) {}
    virtual ~Search() = default;

    virtual void accept(const float *scores, int64_t num_frames) = 0;
    virtual std::vector<float> final_costs() const = 0;  // of the last frame's tokens

    Trellis trellis;

  protected:
    SearchSettings settings_;
};

// Finds the token of a state in the frame that is being made.
template <class State> class TokenTable {
  public:
    std::vector<State> states;  // in the order of their tokens

    void clear(size_t expected) {
        states.clear();
        for (shift_ = 56; (size_t(1) << (64 - shift_)) < 4 * expected;) --shift_;
        slots_.assign(size_t(1) << (64 - shift_), FREE);
    }

    // The token's place in the frame. If it is new, that is the last place.
    uint32_t find_or_add(const State &state) {
        size_t slot = slot_of(state);
        if (slots_[slot] != FREE) return slots_[slot];
        slots_[slot] = states.size();
        states.push_back(state);
        if (2 * states.size() > slots_.size()) grow();
        return states.size() - 1;
    }

  private:
    static constexpr uint32_t FREE = -1;

    size_t slot_of(const State &state) const {
        size_t slot = state.hash() >> shift_;
        while (slots_[slot] != FREE && !(states[slots_[slot]] == state))
            slot = (slot + 1) & (slots_.size() - 1);
        return slot;
    }

    void grow() {
        shift_ -= 2;
        slots_.assign(4 * slots_.size(), FREE);
        for (uint32_t token = 0; token < states.size(); ++token)
            slots_[slot_of(states[token])] = token;
    }

    std::vector<uint32_t> slots_;
    int shift_;
};

template <class Graph> class BeamSearch : public Search {
    using State = typename Graph::State;
    using Scratch = typename Graph::Scratch;
    static constexpr size_t PRUNE_INTERVAL = 25;  // frames

  public:
    BeamSearch(const Graph &graph, SearchSettings settings)
        : Search(settings), graph_(graph), cost_of_pdf_(settings.num_pdfs + 1, INFINITE_COST) {
        Scratch scratch(graph);
        trellis.start_frame(0);
        tokens_.clear(0);
        tokens_.find_or_add(graph.start());
        trellis.costs.push_back(0);
        follow_epsilons(settings.beam, scratch);
    }

    void accept(const float *scores, int64_t num_frames) override {
        Scratch scratch(graph_);
        for (; num_frames-- && !tokens_.states.empty(); scores += settings_.num_pdfs) {
            if (trellis.frames.size() % PRUNE_INTERVAL == 0) trellis.prune();
            for (int32_t pdf = 0; pdf < settings_.num_pdfs; ++pdf)
                cost_of_pdf_[pdf] = -settings_.acoustic_scale * scores[pdf];
            follow_epsilons(take_frame(scratch), scratch);
        }
    }

    std::vector<float> final_costs() const override {
        std::vector<float> costs;
        for (const State &state : tokens_.states) costs.push_back(graph_.final_cost(state));
        return costs;
    }

  private:
    struct Active {
        State state;
        float cost;  // above the best token's
        uint32_t token;
    };

    FrameScores scores() const {
        return {settings_.pdf_of_label, cost_of_pdf_.data(), settings_.num_pdfs};
    }

    // The beam decides which tokens go on, unless that would leave too many or too few.
    // Returns the highest cost that does, and sets the beam that suits the next frame.
    float choose_cutoff(const float *costs, size_t count, float best, float &next_beam) {
        const size_t most = settings_.max_active, fewest = settings_.min_active;
        const float by_beam = best + settings_.beam;
        size_t inside = 0;
        for (size_t each = 0; each < count; ++each) inside += costs[each] <= by_beam;
        next_beam = settings_.beam;
        if (fewest < inside && inside <= most) return by_beam;
        if (count <= fewest) return next_beam = INFINITE_COST;
        ranked_.assign(costs, costs + count);
        auto limit = ranked_.begin() + (inside > most ? most : fewest);
        std::nth_element(ranked_.begin(), limit, ranked_.end());
        next_beam = *limit - best + settings_.beam_delta;
        return *limit;
    }

    // Makes the next frame's tokens from the arcs that take a frame. Returns that frame's cutoff.
    float take_frame(Scratch &scratch) {
        const uint32_t first = trellis.frames.back().first_token, count = tokens_.states.size();
        const float *costs = &trellis.costs[first];
        const float best = *std::min_element(costs, costs + count);
        if (best < -1e30f) throw std::invalid_argument("the scores or the graph's costs overflow");
        float beam;
        const float highest = choose_cutoff(costs, count, best, beam);
        active_.resize(count);
        size_t num_active = 0, leader = 0;
        for (uint32_t each = 0; each < count; ++each) {
            if (costs[each] == best) leader = num_active;
            active_[num_active] = {tokens_.states[each], costs[each] - best, first + each};
            num_active += costs[each] <= highest;
        }
        // The best token goes first, since the cutoff that it sets prunes the others' arcs.
        std::swap(active_[0], active_[leader]);

        trellis.start_frame(best);
        tokens_.clear(count);
        float cutoff = INFINITE_COST;
        auto tighten = [&](State, int32_t, int32_t, float graph_cost, float acoustic_cost) {
            cutoff = std::min(cutoff, acoustic_cost + graph_cost + beam);
        };
        graph_.template follow_arcs<true>(active_[0].state, 0, cutoff, scores(), scratch, tighten);
        for (size_t each = 0; each < num_active; ++each) {
            if (each + 12 < num_active) graph_.prefetch_state(active_[each + 12].state);
            if (each + 6 < num_active) graph_.prefetch_arcs(active_[each + 6].state);
            const Active &from = active_[each];
            auto take = [&](State to, int32_t transition, int32_t word, float graph,
                            float acoustic) {
                float cost = from.cost + acoustic + graph;
                cutoff = std::min(cutoff, cost + beam);
                arrive(to, cost, {from.token, 0, transition, word, graph, acoustic});
            };
            graph_.template follow_arcs<true>(from.state, from.cost, cutoff, scores(), scratch,
                                              take);
        }
        return cutoff;
    }

    // Returns the token's place in the frame if this is the best way to it so far, else -1.
    int64_t arrive(const State &state, float cost, Link link) {
        const uint32_t place = tokens_.find_or_add(state);
        link.to = trellis.frames.back().first_token + place;
        if (link.to == trellis.costs.size()) {
            trellis.costs.push_back(INFINITE_COST);
            graph_.prefetch_state(state);
        }
        float &known = trellis.costs[link.to];
        if (cost - known <= trellis.lattice_beam) trellis.links.push_back(link);
        if (!(cost < known)) return -1;
        known = cost;
        return place;
    }

    void follow_epsilons(const float cutoff, Scratch &scratch) {
        const uint32_t first = trellis.frames.back().first_token;
        trellis.frames.back().first_epsilon_link = trellis.links.size();
        queue_.clear();
        visits_.assign(tokens_.states.size(), {});
        auto enqueue = [&](uint32_t place) {
            if (place == visits_.size()) visits_.emplace_back();
            if (visits_[place].is_queued || !graph_.has_epsilons(tokens_.states[place])) return;
            visits_[place].is_queued = true;
            queue_.push_back(place);
            graph_.prefetch_arcs(tokens_.states[place]);
        };
        for (uint32_t place = 0; place < tokens_.states.size(); ++place)
            if (trellis.costs[first + place] < cutoff) enqueue(place);

        for (size_t next = 0; next < queue_.size(); ++next) {
            if (next > 256 * tokens_.states.size()) throw epsilon_cycle();  // one that gains
            const uint32_t place = queue_[next], token = first + place;
            visits_[place] = {uint32_t(trellis.links.size()), false};
            const float cost = trellis.costs[token];
            auto take = [&](State to, int32_t, int32_t word, float graph_cost, float) {
                int64_t improved =
                    arrive(to, cost + graph_cost, {token, 0, 0, word, graph_cost, 0});
                if (improved >= 0) enqueue(improved);
            };
            State from = tokens_.states[place];
            graph_.template follow_arcs<false>(from, cost, cutoff, scores(), scratch, take);
        }

        // A token that became cheaper was visited again. Only the links of its last visit stay.
        size_t kept = trellis.frames.back().first_epsilon_link;
        for (size_t number = kept; number < trellis.links.size(); ++number)
            if (number >= visits_[trellis.links[number].from - first].first_link)
                trellis.links[kept++] = trellis.links[number];
        trellis.links.resize(kept);
    }

    struct Visit {
        uint32_t first_link = 0;
        bool is_queued = false;
    };

    const Graph &graph_;
    TokenTable<State> tokens_;
    // These only keep their memory from one frame to the next.
    std::vector<float> cost_of_pdf_, ranked_;
    std::vector<Active> active_;
    std::vector<uint32_t> queue_;
    std::vector<Visit> visits_;
};
