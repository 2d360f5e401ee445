// Minimum Bayes risk decoding.
//
// A hypothesis is a row of slots: its words, with an empty slot before, between and after them.
// Aligning the lattice to it tells how likely each word is in each slot. The likeliest ones make
// a better hypothesis, and so on until nothing changes.
#pragma once

#include "paths.hpp"
#include "slots.hpp"

namespace lattices {

inline Lattice ending_in_last_state(const Lattice &lattice) {
    const Weight &last = lattice.finals.back();
    auto num_finals = std::count_if(lattice.finals.begin(), lattice.finals.end(),
                                    [](const Weight &weight) { return weight.is_finite(); });
    bool is_ready = num_finals == 1 && last.graph == 0 && last.acoustic == 0 && !last.length;
    return is_ready ? lattice : with_one_end(lattice);
}

// The first candidate of each slot.
inline std::vector<Candidate> likeliest(const Sausage &sausage) {
    std::vector<Candidate> chosen;
    for (const Candidate &candidate : sausage.candidates)
        if (size_t(candidate.slot) == chosen.size()) chosen.push_back(candidate);
    return chosen;
}

// The candidates that the slots hold. One that no path has there gets the times of the likeliest.
inline std::vector<Candidate> holders(const Sausage &sausage, const Labels &slots) {
    std::vector<Candidate> held = likeliest(sausage);
    for (Candidate &each : held) each = {each.slot, slots[each.slot], 0, each.start, each.end};
    for (const Candidate &candidate : sausage.candidates)
        if (candidate.word == slots[candidate.slot]) held[candidate.slot] = candidate;
    return held;
}

// Starts from the best path unless words are `given`. A lattice without a path gives no slots.
inline Sausage decode_mbr(const Lattice &sorted, const Labels *given, bool improves) {
    constexpr int MAX_ROUNDS = 100;
    Lattice lattice = prune(sorted);
    if (!lattice.num_states()) return {};
    Labels words = given ? *given : Labels{};
    if (!given) {
        std::vector<Lattice> best = best_paths(lattice, 1);
        for (const Arc &arc : best[0].arcs) words.push_back(arc.word);
    }
    SlotAligner aligner(ending_in_last_state(lattice));
    for (int round = 1;; ++round) {
        Labels slots = {0};
        for (int32_t word : words)
            if (word) slots.insert(slots.end(), {word, 0});
        Sausage sausage = aligner.align(slots);
        std::vector<Candidate> held = holders(sausage, slots);
        sausage.chosen = improves ? likeliest(sausage) : held;

        bool has_improved = false;
        words.clear();
        for (const Candidate &chosen : sausage.chosen) {
            has_improved |= float(chosen.posterior) > float(held[chosen.slot].posterior);
            words.push_back(chosen.word);
        }
        if (!has_improved || round == MAX_ROUNDS) return sausage;
    }
}

}  // namespace lattices
