// The two ways to tell where a word ends: by word-position-dependent phones, and by a lexicon.
#pragma once

#include "word_alignment.hpp"

namespace lattices {

enum WordPosition : int32_t { UNLISTED, NONWORD, BEGIN, INTERNAL, END, SINGLETON };

// Laid out like _TRANSITION in word_alignment.py.
struct Transition {
    int32_t phone, state, is_self_loop, ends_phone;
    WordPosition position;
};

struct AlignmentSettings {
    Span<Transition> transitions;  // by their ids
    bool reorder;                  // whether a state's self-loops follow the transition out of it
    int32_t silence_label, partial_word_label;
    int64_t max_states;

    // The frame after the phone that starts at `first`, or 0 if its end has not been seen.
    size_t phone_end(const Labels &ids, size_t first, bool is_at_end) const {
        for (size_t frame = first; frame < ids.size();) {
            const Transition &taken = transitions[ids[frame++]];
            if (taken.phone != transitions[ids[first]].phone)
                throw BadLattice("phone " + std::to_string(transitions[ids[first]].phone) +
                                 " stops before its end; was the lattice made with this model" +
                                 (reorder ? "?" : ", and is --reorder=false right?"));
            if (!taken.ends_phone) continue;
            auto is_its_loop = [&](const Transition &next) {
                return next.is_self_loop && next.state == taken.state;
            };
            while (reorder && frame < ids.size() && is_its_loop(transitions[ids[frame]])) ++frame;
            return frame < ids.size() || is_at_end ? frame : 0;
        }
        return 0;
    }
};

struct BoundaryRule {
    AlignmentSettings settings;

    bool find_cuts(const Pending &pending, bool is_at_end, std::vector<Cut> &cuts) const {
        const auto &[words, ids] = pending;
        bool is_pause = !ids.empty() && position_of(ids[0]) == NONWORD;
        if (is_pause) {
            // A last pause is left for a word that has no frames, or that word would be lost.
            if (size_t end = settings.phone_end(ids, 0, is_at_end && words.empty()))
                cuts.push_back({settings.silence_label, 0, end});
        } else if (!words.empty()) {
            cut_word(pending, is_at_end, cuts);
        }
        if (cuts.empty() && is_at_end) {  // the audio stopped in the middle of something
            if (ids.empty())
                cuts.push_back({0, words.size(), 0, false});
            else if (!words.empty())
                cuts.push_back({words[0], 1, ids.size(), false});
            else
                cuts.push_back({is_pause ? settings.silence_label : settings.partial_word_label, 0,
                                ids.size(), false});
        }
        return !cuts.empty();
    }

private:
    WordPosition position_of(int32_t id) const {
        const Transition &transition = settings.transitions[id];
        if (transition.position == UNLISTED)
            throw BadLattice("the word boundaries do not list phone " +
                             std::to_string(transition.phone) + "; do they belong to this model?");
        return transition.position;
    }

    void cut_word(const Pending &pending, bool is_at_end, std::vector<Cut> &cuts) const {
        bool is_clean = true;
        size_t first = 0;
        while (size_t end = settings.phone_end(pending.ids, first, is_at_end)) {
            WordPosition position = position_of(pending.ids[first]);
            bool starts_word = position == BEGIN || position == SINGLETON;
            is_clean &= position != NONWORD && starts_word == (first == 0);
            if (position == END || position == SINGLETON) {
                cuts.push_back({pending.words[0], 1, end, is_clean});
                return;
            }
            first = end;
        }
    }
};

// Laid out like PRONUNCIATION in word_files.py. Word 0 stands for an optional pause.
struct Pronunciation {
    int32_t word, label, first_phone, num_phones;
};

struct Lexicon {
    Span<Pronunciation> pronunciations;  // in the order of their words
    Span<int32_t> phones;

    Span<Pronunciation> of_word(int32_t word) const {
        auto by_word = [](const auto &a, const auto &b) { return a.word < b.word; };
        auto [first, last] = std::equal_range(pronunciations.begin(), pronunciations.end(),
                                              Pronunciation{word, 0, 0, 0}, by_word);
        if (first == last && word)
            throw BadLattice("the lexicon lacks word " + std::to_string(word) +
                             "; does it belong to this graph?");
        return {first, last};
    }
};

// It may offer several cuts. The wrong ones lead to dead ends, which are dropped.
struct LexiconRule {
    AlignmentSettings settings;
    Lexicon lexicon;
    bool allows_partial_word;

    bool find_cuts(const Pending &pending, bool is_at_end, std::vector<Cut> &cuts) const {
        const auto &[words, ids] = pending;
        if (words.empty() && !is_at_end) return false;
        bool is_decided = cut_word(0, ids, is_at_end, cuts);
        if (!words.empty()) is_decided &= cut_word(words[0], ids, is_at_end, cuts);
        if (is_at_end && cuts.empty() && allows_partial_word) {
            int32_t label = words.empty() ? settings.partial_word_label : words[0];
            cuts.push_back({label, words.size(), ids.size(), false});
        }
        return is_decided || is_at_end;
    }

private:
    // False if a pronunciation fits so far, but needs more frames.
    bool cut_word(int32_t word, const Labels &ids, bool is_at_end, std::vector<Cut> &cuts) const {
        bool is_decided = true;
        for (const Pronunciation &entry : lexicon.of_word(word)) {
            size_t frame = 0;
            int32_t matched = 0;
            for (; matched < entry.num_phones; ++matched) {
                int32_t phone = lexicon.phones[entry.first_phone + matched];
                if (frame < ids.size() && settings.transitions[ids[frame]].phone != phone) break;
                frame = settings.phone_end(ids, frame, is_at_end);
                if (!frame) {
                    is_decided = false;
                    break;
                }
            }
            if (matched == entry.num_phones) cuts.push_back({entry.label, word != 0, frame});
        }
        return is_decided;
    }
};

inline void check_transitions(const Lattice &lattice, size_t size) {
    auto check = [&](const Weight &weight) {
        for (int32_t id : lattice.alignment(weight))
            if (id == 0 || size_t(id) >= size)
                throw BadLattice("the lattice has transition id " + std::to_string(id) +
                                 ", but those of the model go from 1 to " +
                                 std::to_string(size - 1) + "; was it made with this model?");
    };
    for (const Arc &arc : lattice.arcs) check(arc.weight);
    for (const Weight &weight : lattice.finals) check(weight);
}

// By the phones' positions in words if the lexicon is empty.
inline Aligned align_words(const Lattice &lattice, AlignmentSettings settings, Lexicon lexicon) {
    check_transitions(lattice, settings.transitions.size());
    auto align = [&](auto rule) { return WordAligner(lattice, rule, settings.max_states).run(); };
    if (!lexicon.pronunciations.size()) return align(BoundaryRule{settings});
    Aligned whole_words = align(LexiconRule{settings, lexicon, false});
    if (whole_words.lattice.num_states() || whole_words.is_too_big) return whole_words;
    return align(LexiconRule{settings, lexicon, true});
}

}  // namespace lattices
