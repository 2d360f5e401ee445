// Aligns all paths of a lattice at once to a row of slots, each of which holds a word or nothing.
// It is the recursion of Xu, Povey, Mangu and Zhu, "Minimum Bayes Risk decoding and system
// combination based on a recursion for edit distance".
//
// Many alignments are exactly as good, and the last bit of a sum picks one. That can move a
// confidence by a tenth, so the sums here keep the order and the precision that they have in Kaldi.
#pragma once

#include "structure.hpp"

namespace lattices {

// A word in a slot. Laid out like CANDIDATE in mbr.py.
struct Candidate {
    int32_t slot, word;
    double posterior, start, end;  // the times are means over the paths, in frames
};

struct Sausage {
    std::vector<Candidate> candidates;  // slot by slot, the likeliest first
    std::vector<Candidate> chosen;      // one for each slot
    double risk = 0;                    // the expected number of word errors
};

class SlotAligner {
public:
    // The lattice is sorted, has no dead ends, and ends in its last state at no cost.
    explicit SlotAligner(const Lattice &lattice)
        : times_(state_times(lattice)), arcs_into_(lattice.num_states()) {
        for (const Arc &arc : lattice.arcs) {
            float cost = arc.weight.graph + arc.weight.acoustic;
            arcs_into_[arc.target].push_back({arc.source, arc.word, cost, 0});
        }
        std::vector<double> log_mass(lattice.num_states());  // of all paths to a state
        for (State state = 1; state < lattice.num_states(); ++state) {
            double sum = -INFINITE;
            for (const ArcIn &arc : arcs_into_[state])
                sum = log_add(sum, log_mass[arc.source] - arc.cost);
            double all_shares = 0;
            for (ArcIn &arc : arcs_into_[state]) {
                arc.share = std::exp(log_mass[arc.source] - arc.cost - sum);
                all_shares += arc.share;
            }
            if (!(std::abs(all_shares - 1) < 1e-6)) throw BadLattice(HUGE_COSTS);
            log_mass[state] = sum;
        }
    }

    // Fills in the candidates and the risk.
    Sausage align(const Labels &slots) {
        slots_ = slots;
        Sausage sausage;
        sausage.risk = count_errors();
        for (auto &in_slot : trace_back()) {
            for (Candidate &candidate : in_slot) {
                candidate.start /= candidate.posterior;
                candidate.end /= candidate.posterior;
            }
            std::sort(in_slot.begin(), in_slot.end(), [](const Candidate &a, const Candidate &b) {
                float first = float(a.posterior), second = float(b.posterior);
                return first != second ? first > second : a.word > b.word;
            });
            sausage.candidates.insert(sausage.candidates.end(), in_slot.begin(), in_slot.end());
        }
        return sausage;
    }

private:
    // A word outside all slots costs a little more than one in an empty slot, where it is seen.
    static constexpr double UNSEEN_WORD = 1 + double(1e-5f);
    // Alignments this many errors worse than a state's best are dropped. That keeps time and
    // memory linear in the length of the recording.
    static constexpr int32_t ERROR_BEAM = 24;
    static constexpr size_t MAX_CELLS = size_t(1) << 28;

    struct ArcIn {
        State source;
        int32_t word;
        float cost;
        double share;  // of the probability of all paths to its target
    };

    // A state's part of a table. It has a cell for each count of used slots from `low` to `high`.
    struct Row {
        size_t offset;
        int32_t low, high;
        size_t cell(int32_t used) const { return offset + (used - low); }
    };

    enum Move : char { FILL_SLOT, PASS_WORD, PASS_SLOT };

    static double log_add(double a, double b) {
        double higher = std::max(a, b), ratio = std::exp(std::min(a, b) - higher);
        bool counts = ratio >= std::numeric_limits<double>::epsilon();
        return counts ? higher + std::log1p(ratio) : higher;
    }

    // The expected errors, and the last move, of the paths over one arc for up to `high` slots.
    void follow(const ArcIn &arc, int32_t high) {
        const Row &from = rows_[arc.source];
        auto before = [&](int32_t used) {
            return used >= from.low && used <= from.high ? errors_[from.cell(used)] : INFINITE;
        };
        double pass_word = arc.word ? UNSEEN_WORD : 0;
        arc_errors_[from.low] = before(from.low) + pass_word;
        moves_[from.low] = PASS_WORD;
        for (int32_t used = from.low + 1; used <= high; ++used) {
            int32_t slot_word = slots_[used - 1];
            double filling = before(used - 1) + (arc.word != slot_word);
            double passing_word = before(used) + pass_word;
            double passing_slot = arc_errors_[used - 1] + (slot_word != 0);
            double best = std::min({filling, passing_word, passing_slot});
            arc_errors_[used] = best;
            moves_[used] = filling == best        ? FILL_SLOT
                           : passing_word == best ? PASS_WORD
                                                  : PASS_SLOT;
        }
    }

    // The expected edit distance from the paths up to each state to each start of the hypothesis.
    double count_errors() {
        int32_t size = int32_t(slots_.size());
        State last = State(arcs_into_.size() - 1);
        arc_errors_.resize(size + 1);
        moves_.resize(size + 1);
        rows_ = {{0, 0, last ? std::min(size, 2 * ERROR_BEAM) : size}};
        errors_ = {0};
        for (int32_t used = 1; used <= rows_[0].high; ++used) errors_.push_back(used / 2);

        for (State state = 1; state <= last; ++state) {
            Row row = {errors_.size(), 0, 0};
            for (const ArcIn &arc : arcs_into_[state]) {
                row.low = std::max(row.low, rows_[arc.source].low);
                row.high = std::max(row.high, rows_[arc.source].high + 4);
            }
            if (state == last || row.high > size) row.high = size;
            if (row.cell(row.high) >= MAX_CELLS)
                throw BadLattice("the lattice is too long, or too far from the given words, for "
                                 "minimum Bayes risk decoding; prune it or split the recording");
            errors_.resize(row.cell(row.high) + 1);
            for (const ArcIn &arc : arcs_into_[state]) {
                follow(arc, row.high);
                for (int32_t used = row.low; used <= row.high; ++used)
                    errors_[row.cell(used)] += arc.share * arc_errors_[used];
            }
            rows_.push_back(state == last ? row : narrowed(row));
        }
        return errors_.back();
    }

    Row narrowed(Row row) {
        double limit = *std::min_element(errors_.begin() + row.offset, errors_.end()) + ERROR_BEAM;
        for (; errors_.back() > limit; --row.high) errors_.pop_back();
        for (; errors_[row.offset] > limit; ++row.low) ++row.offset;
        return row;
    }

    // Sends the probability back from the end along the best moves, and notes it in the slots.
    std::vector<std::vector<Candidate>> trace_back() {
        std::vector<std::vector<Candidate>> found(slots_.size());
        auto note = [&](int32_t slot, int32_t word, double mass, State start, State end) {
            auto &known = found[slot];
            auto same = std::find_if(known.begin(), known.end(),
                                     [&](const Candidate &other) { return other.word == word; });
            Candidate &sums = same != known.end() ? *same : known.emplace_back();
            sums = {slot, word, sums.posterior + mass, sums.start + mass * times_[start],
                    sums.end + mass * times_[end]};
        };
        std::vector<double> masses(errors_.size());
        masses.back() = 1;
        for (State state = State(rows_.size() - 1); state > 0; --state) {
            Row row = rows_[state];
            while (row.high > row.low && masses[row.cell(row.high)] == 0) --row.high;
            for (const ArcIn &arc : arcs_into_[state]) {
                const Row &from = rows_[arc.source];
                follow(arc, row.high);
                double mass = 0;
                for (int32_t used = row.high; used >= from.low; --used) {
                    if (used >= row.low) mass += arc.share * masses[row.cell(used)];
                    if (mass == 0) continue;
                    if (moves_[used] == PASS_SLOT) {
                        note(used - 1, 0, mass, state, state);
                        continue;
                    }
                    bool fills = moves_[used] == FILL_SLOT;
                    if (fills) note(used - 1, arc.word, mass, arc.source, state);
                    masses[from.cell(used - fills)] += mass;
                    mass = 0;
                }
            }
        }
        double mass = 0;  // of the paths that pass a slot before they start
        for (int32_t used = rows_[0].high; used > 0; --used)
            if ((mass += masses[used]) > 0) note(used - 1, 0, mass, 0, 0);
        return found;
    }

    Labels times_, slots_;
    std::vector<std::vector<ArcIn>> arcs_into_;
    std::vector<Row> rows_;
    std::vector<double> errors_, arc_errors_;
    std::vector<Move> moves_;
};

}  // namespace lattices
