// Lattices as text. Each line is an arc or a final state; a weight that adds nothing is left out.
//
//                 arc                                            final state
//   state-level   source target transition word graph,acoustic   state graph,acoustic
//   compact       source target word graph,acoustic,id_id_id     state graph,acoustic,id_id_id
#pragma once

#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "lattice.hpp"

namespace lattices {

class TextReader {
public:
    State start = 0;  // the source on the first line
    bool has_state_level_lines = false, has_compact_lines = false;

    // Whether it is a valid line, and of the same kind as those before it.
    bool add_line(const std::string &line) {
        split(line);
        size_t count = fields_.size();
        Arc arc = {};
        if (count < 1 || count > 5 || !parse_label(fields_[0], arc.source)) return false;
        if (arcs_and_finals_.empty()) start = arc.source;
        bool has_weight = count > 1 && fields_.back().find(',') != std::string_view::npos;
        if (has_weight && !parse_weight(fields_.back(), arc.weight)) return false;

        size_t num_labels = count - has_weight;
        if (num_labels == 1) {
            arc.target = NONE;
        } else if (num_labels == 3 || num_labels == 4) {
            if (!parse_label(fields_[1], arc.target)) return false;
            if (!parse_label(fields_[num_labels - 1], arc.word)) return false;
            (num_labels == 3 ? has_compact_lines : has_state_level_lines) = true;
            if (num_labels == 4 && !parse_transition(fields_[2], arc.weight)) return false;
        } else {
            return false;
        }
        arcs_and_finals_.push_back(arc);
        return !(has_compact_lines && has_state_level_lines);
    }

    Lattice finish() {
        // States may go unused, but a damaged number must not claim gigabytes.
        size_t size = 0, limit = 2 * arcs_and_finals_.size() + (1 << 20);
        for (const Arc &arc : arcs_and_finals_)
            size = std::max(size, size_t(std::max(arc.source, arc.target)) + 1);
        if (size > limit)
            throw BadLattice("state " + std::to_string(size - 1) + " is too high for " +
                             std::to_string(arcs_and_finals_.size()) + " lines of a lattice");
        lattice_.finals.assign(size, NOT_FINAL);
        for (const Arc &arc : arcs_and_finals_) {
            if (arc.target == NONE)
                lattice_.finals[arc.source] = arc.weight;
            else
                lattice_.arcs.push_back(arc);
        }
        return std::move(lattice_);
    }

private:
    void split(std::string_view line) {
        constexpr const char *SPACES = " \t\r";
        fields_.clear();
        for (size_t first; (first = line.find_first_not_of(SPACES)) != line.npos;) {
            line.remove_prefix(first);
            fields_.push_back(line.substr(0, line.find_first_of(SPACES)));
            line.remove_prefix(fields_.back().size());
        }
    }

    static bool parse_label(std::string_view text, int32_t &label) {
        auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), label);
        return error == std::errc() && end == text.data() + text.size() && label >= 0;
    }

    // The line's closing zero byte stops strtof.
    static bool parse_cost(std::string_view text, float &cost) {
        char *end;
        cost = std::strtof(text.data(), &end);
        return !text.empty() && end == text.data() + text.size() && cost > -INFINITE;
    }

    // Removes the text up to the next separator, and returns it.
    static std::string_view take_until(std::string_view &text, char separator) {
        std::string_view taken = text.substr(0, text.find(separator));
        text.remove_prefix(std::min(taken.size() + 1, text.size()));
        return taken;
    }

    bool parse_transition(std::string_view text, Weight &weight) {
        int32_t id;
        if (!parse_label(text, id)) return false;
        size_t first = lattice_.transitions.size();
        if (id) lattice_.transitions.push_back(id);
        weight = lattice_.weight_since(first, Costs{} + weight);
        return true;
    }

    bool parse_weight(std::string_view text, Weight &weight) {
        bool is_compact = std::count(text.begin(), text.end(), ',') > 1;
        (is_compact ? has_compact_lines : has_state_level_lines) = true;
        if (!parse_cost(take_until(text, ','), weight.graph)) return false;
        if (!parse_cost(take_until(text, ','), weight.acoustic)) return false;
        size_t first = lattice_.transitions.size();
        while (!text.empty())
            if (!parse_label(take_until(text, '_'), lattice_.transitions.emplace_back()))
                return false;
        weight = lattice_.weight_since(first, Costs{} + weight);
        return true;
    }

    Lattice lattice_;
    std::vector<Arc> arcs_and_finals_;  // a final state has no target
    std::vector<std::string_view> fields_;
};

inline void write_label(std::string &text, const char *separator, int32_t label) {
    char digits[16];
    text += separator;
    text.append(digits, std::to_chars(digits, std::end(digits), label).ptr);
}

inline void write_cost(std::string &text, const char *separator, float cost) {
    char digits[32];
    std::snprintf(digits, sizeof digits, "%g", cost);
    text += separator;
    text += cost == INFINITE ? "Infinity" : digits;
}

// With the line break before the lattice, and the empty line after it.
inline std::string to_text(const Lattice &lattice, bool is_compact) {
    std::string text = "\n";
    auto end_line = [&](const Weight &weight) {
        if (weight.graph || weight.acoustic || (is_compact && weight.length)) {
            write_cost(text, "\t", weight.graph);
            write_cost(text, ",", weight.acoustic);
            if (is_compact) text += ',';
            for (int32_t i = 0; is_compact && i < weight.length; ++i)
                write_label(text, i ? "_" : "", lattice.alignment(weight)[i]);
        }
        text += '\n';
    };
    for (State state = 0; state < lattice.num_states(); ++state) {
        for (const Arc &arc : lattice.arcs_from(state)) {
            write_label(text, "", state);
            write_label(text, "\t", arc.target);
            if (!is_compact)
                write_label(text, "\t", arc.weight.length ? lattice.alignment(arc.weight)[0] : 0);
            write_label(text, "\t", arc.word);
            end_line(arc.weight);
        }
        if (lattice.is_final(state) || !lattice.arcs_from(state).size()) {
            write_label(text, "", state);
            end_line(lattice.finals[state]);
        }
    }
    return text + '\n';
}

}  // namespace lattices
