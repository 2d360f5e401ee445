// What a search remembers: a token for each state that it reached in each frame, and the links
// between tokens. Both lie in flat arrays, frame after frame.
#pragma once

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <vector>

#include "frame_scores.h"

// An arc of a lattice, as lattice/lattice.py has it. In a trellis, its ends are tokens.
struct Link {
    uint32_t from, to;
    int32_t transition, word;
    float graph_cost, acoustic_cost;
};

inline std::invalid_argument epsilon_cycle() {
    return std::invalid_argument("the graph has a cycle of epsilon arcs");
}

class Trellis {
  public:
    struct Frame {
        uint32_t first_token;
        uint32_t first_link;          // links from the frame before come first,
        uint32_t first_epsilon_link;  // and then those within this frame
        float offset;  // taken off the costs of the frame before, to keep them small and exact
    };

    explicit Trellis(float lattice_beam) : lattice_beam(lattice_beam) {}

    const float lattice_beam;
    std::vector<Frame> frames;  // frame 0 is before any audio
    std::vector<float> costs;   // of each token's best path
    std::vector<Link> links;

    void start_frame(float offset) {
        if (std::max(costs.size(), links.size()) > INT32_MAX)
            throw std::invalid_argument("the lattice has over 2^31 arcs; narrow the beams");
        uint32_t first_link = links.size();
        frames.push_back({uint32_t(costs.size()), first_link, first_link, offset});
    }

    // Forgets what can never be in the lattice, whichever of the last frame's tokens wins.
    // It goes back only as far as it changes anything, so the whole search stays linear.
    void prune() {
        const size_t num_pruned_before = slack_.size();
        slack_.resize(costs.size(), -INFINITE_COST);
        std::vector<float> here(num_tokens(frames.size() - 1), 0), before;
        size_t frame = frames.size();
        while (frame-- > 0) {
            add_epsilon_slack(frame, here.data());
            float *known = slack_.data() + frames[frame].first_token;
            auto is_settled = [&](float slack, float old) {
                return slack <= lattice_beam && slack - old <= 0.1f * lattice_beam;
            };
            bool is_old = frames[frame].first_token < num_pruned_before;
            if (is_old && std::equal(here.begin(), here.end(), known, is_settled)) break;
            std::copy(here.begin(), here.end(), known);
            if (!frame) continue;
            before.assign(num_tokens(frame - 1), INFINITE_COST);
            pass_slack_back(frame, here.data(), before.data());
            here.swap(before);
        }
        compact(frame + 1);
    }

    // The links of the best path to a token of the last frame, in order.
    std::vector<Link> path_to(uint32_t token) const {
        std::vector<Link> path;
        for (size_t frame = frames.size() - 1, steps = 0; token;) {
            uint32_t number = frames[frame].first_link, end = end_link(frame);
            for (; number < end; ++number)
                if (links[number].to == token && detour(links[number], frame) == 0) break;
            if (number == end || ++steps > num_tokens(frame)) throw epsilon_cycle();
            path.push_back(links[number]);
            token = links[number].from;
            if (links[number].transition) --frame, steps = 0;
        }
        std::reverse(path.begin(), path.end());
        return path;
    }

    // All paths within the lattice beam, with states in topological order and arcs in the order
    // of their sources. `final_costs` come in for the last frame's tokens and go out for states.
    std::vector<Link> lattice(std::vector<float> &final_costs) const {
        const size_t last = frames.size() - 1, first_final = frames[last].first_token;
        std::vector<float> slack(costs.size(), INFINITE_COST);
        float best = INFINITE_COST;
        for (size_t token = first_final; token < costs.size(); ++token)
            best = std::min(best, slack[token] = costs[token] + final_costs[token - first_final]);
        for (size_t token = first_final; token < costs.size(); ++token) {
            slack[token] -= best;
            if (slack[token] > lattice_beam) final_costs[token - first_final] = INFINITE_COST;
        }
        for (size_t frame = last + 1; frame-- > 0;) {
            float *here = &slack[frames[frame].first_token];
            add_epsilon_slack(frame, here);
            if (frame) pass_slack_back(frame, here, &slack[frames[frame - 1].first_token]);
        }

        std::vector<Link> kept;
        for (size_t frame = 0; frame <= last; ++frame)
            for (uint32_t number = frames[frame].first_link; number < end_link(frame); ++number)
                if (is_in_beam(slack[links[number].to] + detour(links[number], frame)))
                    kept.push_back(links[number]);
        std::vector<uint32_t> order = sort_topologically(kept, costs.size());
        std::vector<float> of_states(order.size(), INFINITE_COST);
        for (size_t state = 0; state < order.size(); ++state)
            if (order[state] >= first_final)
                of_states[state] = final_costs[order[state] - first_final];
        final_costs.swap(of_states);
        return kept;
    }

  private:
    uint32_t end_token(size_t frame) const {
        return frame + 1 < frames.size() ? frames[frame + 1].first_token : costs.size();
    }
    uint32_t end_link(size_t frame) const {
        return frame + 1 < frames.size() ? frames[frame + 1].first_link : links.size();
    }
    uint32_t num_tokens(size_t frame) const { return end_token(frame) - frames[frame].first_token; }
    bool is_in_beam(float slack) const { return slack <= lattice_beam && slack < INFINITE_COST; }

    // How much worse this link is than the best way into its token. The search adds in the same
    // order, so the best link gives exactly 0.
    float detour(const Link &link, size_t frame) const {
        float start = costs[link.from] - (link.transition ? frames[frame].offset : 0);
        return start + link.acoustic_cost + link.graph_cost - costs[link.to];
    }

    // A token's slack is how much worse the best path through it is than the best path of all.
    // `slack` is indexed from the frame's first token.
    void add_epsilon_slack(size_t frame, float *slack) const {
        const uint32_t first = frames[frame].first_token;
        for (bool changed = true; changed;) {
            changed = false;
            for (uint32_t number = end_link(frame); number-- > frames[frame].first_epsilon_link;) {
                const Link &link = links[number];
                if (!is_in_beam(slack[link.to - first])) continue;
                float through = slack[link.to - first] + std::max(detour(link, frame), 0.0f);
                if (through < slack[link.from - first])
                    slack[link.from - first] = through, changed = true;
            }
        }
    }

    void pass_slack_back(size_t frame, const float *here, float *before) const {
        const Frame &now = frames[frame];
        const uint32_t first_before = frames[frame - 1].first_token;
        for (uint32_t number = now.first_link; number < now.first_epsilon_link; ++number) {
            const Link &link = links[number];
            float slack = here[link.to - now.first_token];
            if (!is_in_beam(slack)) continue;
            float &source = before[link.from - first_before];
            source = std::min(source, slack + detour(link, frame));
        }
    }

    // Drops the tokens and links outside the beam, from this frame on, and closes the gaps.
    void compact(size_t first_frame) {
        if (first_frame == frames.size()) return;
        const uint32_t first_token = frames[first_frame].first_token;
        std::vector<uint32_t> moved_to(costs.size() - first_token + 1, first_token);
        for (size_t each = 0; each + 1 < moved_to.size(); ++each)
            moved_to[each + 1] = moved_to[each] + is_in_beam(slack_[first_token + each]);
        auto moved = [&](uint32_t token) {
            return token < first_token ? token : moved_to[token - first_token];
        };

        uint32_t num_links = frames[first_frame].first_link;
        for (size_t frame = first_frame; frame < frames.size(); ++frame) {
            Frame &now = frames[frame];
            uint32_t number = now.first_link, end = end_link(frame);
            now.first_link = now.first_epsilon_link = num_links;
            for (; number < end; ++number) {
                Link link = links[number];
                float slack = slack_[link.to];
                if (!is_in_beam(slack) || !is_in_beam(slack + detour(link, frame))) continue;
                link.from = moved(link.from), link.to = moved(link.to);
                links[num_links++] = link;
                if (link.transition) now.first_epsilon_link = num_links;
            }
            now.first_token = moved(now.first_token);
        }
        links.resize(num_links);
        for (uint32_t token = first_token; token < costs.size(); ++token) {
            if (!is_in_beam(slack_[token])) continue;
            costs[moved(token)] = costs[token];
            slack_[moved(token)] = slack_[token];
        }
        costs.resize(moved_to.back());
        slack_.resize(costs.size());
    }

    // Numbers the tokens that `arcs` reach from token 0, and rewrites the arcs with those numbers.
    // Returns the token of each number. A queue keeps the order close to that of time.
    static std::vector<uint32_t> sort_topologically(std::vector<Link> &arcs, size_t num_tokens) {
        std::vector<uint32_t> unseen_arcs_into(num_tokens), starts(num_tokens + 2);
        for (const Link &arc : arcs) ++unseen_arcs_into[arc.to], ++starts[arc.from + 2];
        for (size_t token = 2; token < starts.size(); ++token) starts[token] += starts[token - 1];
        std::vector<Link> by_token(arcs.size());
        for (const Link &arc : arcs) by_token[starts[arc.from + 1]++] = arc;

        if (unseen_arcs_into[0]) throw epsilon_cycle();
        std::vector<uint32_t> order{0}, state_of(num_tokens);
        arcs.clear();
        for (uint32_t state = 0; state < order.size(); ++state) {
            const uint32_t token = order[state];
            state_of[token] = state;
            for (uint32_t number = starts[token]; number < starts[token + 1]; ++number) {
                arcs.push_back(by_token[number]);
                if (!--unseen_arcs_into[arcs.back().to]) order.push_back(arcs.back().to);
            }
        }
        if (arcs.size() != by_token.size()) throw epsilon_cycle();
        for (Link &arc : arcs) arc.from = state_of[arc.from], arc.to = state_of[arc.to];
        return order;
    }

    std::vector<float> slack_;  // of each token, when it was last pruned
};
