// The path of a lattice that is closest to a reference, in word errors.
#pragma once

#include "paths.hpp"

namespace lattices {

struct OraclePath {
    Lattice path;  // empty if the lattice has none
    int32_t insertions = 0, deletions = 0, substitutions = 0;
};

// `ignored` is sorted, and lists the labels that are not counted as words, such as 0.
inline OraclePath find_oracle(const Lattice &sorted, const Labels &reference,
                              const Labels &ignored) {
    constexpr size_t MAX_CELLS = size_t(1) << 29;
    Lattice lattice = prune(sorted);
    if (!lattice.num_states()) return {};
    const int32_t size = int32_t(reference.size());
    const size_t width = reference.size() + 1;
    if (width * lattice.num_states() > MAX_CELLS)
        throw BadLattice("the lattice's states times the reference's words are more than " +
                         std::to_string(MAX_CELLS) + "; prune it or split the recording");
    auto is_word = [&](const Arc &arc) {
        return !std::binary_search(ignored.begin(), ignored.end(), arc.word);
    };

    // The fewest errors from each state on, with each number of reference words behind.
    std::vector<int32_t> table(width * lattice.num_states(), int32_t(MAX_COUNT / 2));
    auto errors_from = [&](State state) { return &table[state * width]; };
    for (State state = lattice.num_states() - 1; state >= 0; --state) {
        int32_t *here = errors_from(state);
        if (lattice.is_final(state)) here[size] = 0;
        for (const Arc &arc : lattice.arcs_from(state)) {
            const int32_t *next = errors_from(arc.target), word = arc.word, counts = is_word(arc);
            for (int32_t i = 0; i <= size; ++i) here[i] = std::min(here[i], next[i] + counts);
            for (int32_t i = 0; counts && i < size; ++i)
                here[i] = std::min(here[i], next[i + 1] + (word != reference[i]));
        }
        for (int32_t i = size - 1; i >= 0; --i) here[i] = std::min(here[i], here[i + 1] + 1);
    }

    // Among arcs that are as good for the errors, it takes the one on the cheapest path.
    std::vector<double> to_end = costs_to_end(lattice);
    auto cost = [&](const Arc &arc) { return arc.weight.cost() + to_end[arc.target]; };
    OraclePath oracle;
    std::vector<const Arc *> arcs;
    State state = 0;
    for (int32_t done = 0; done < size || !lattice.is_final(state);) {
        int32_t errors = errors_from(state)[done];
        auto pairs_up = [&](const Arc &arc) {
            return done < size && is_word(arc) &&
                   errors == errors_from(arc.target)[done + 1] + (arc.word != reference[done]);
        };
        const Arc *best = nullptr;
        for (const Arc &arc : lattice.arcs_from(state))
            if (pairs_up(arc) || errors == errors_from(arc.target)[done] + is_word(arc))
                if (!best || cost(arc) < cost(*best)) best = &arc;
        if (!best) {
            ++oracle.deletions;
            ++done;
            continue;
        }
        if (pairs_up(*best))
            oracle.substitutions += best->word != reference[done++];
        else
            oracle.insertions += is_word(*best);
        arcs.push_back(best);
        state = best->target;
    }
    oracle.path = path_lattice(lattice, arcs);
    return oracle;
}

}  // namespace lattices
