// The fields of a line of an ARPA file: numbers and words.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace lm {

using Text = std::string_view;

inline void split_fields(Text line, std::vector<Text> &fields) {
    fields.clear();
    size_t start = 0;
    for (size_t at = 0; at <= line.size(); ++at) {
        if (at < line.size() && line[at] != ' ' && line[at] != '\t') continue;
        if (at > start) fields.emplace_back(line.data() + start, at - start);
        start = at + 1;
    }
}

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }

inline std::optional<int64_t> parse_count(Text field) {
    if (field.empty() || field.size() > 18) return {};
    int64_t value = 0;
    for (char c : field) {
        if (!is_digit(c)) return {};
        value = value * 10 + (c - '0');
    }
    return value;
}

inline std::optional<float> parse_float(Text field) {
    // Nearly all are like -1.234567, which is a quotient of two exact numbers. strtof is slow.
    bool is_negative = field[0] == '-';
    Text digits = field.substr(is_negative);
    size_t point = digits.find('.');
    if (point != Text::npos && digits.size() <= 16) {
        auto whole = parse_count(digits.substr(0, point));
        auto fraction = parse_count(digits.substr(point + 1));
        if (whole && fraction) {
            double unit = 1;
            for (size_t at = point + 1; at < digits.size(); ++at) unit *= 10;
            double value = (*whole * unit + *fraction) / unit;
            return float(is_negative ? -value : value);
        }
    }
    std::string terminated(field);
    char *end;
    float value = std::strtof(terminated.c_str(), &end);
    if (end != terminated.c_str() + terminated.size()) return {};
    return value;
}

// A logarithm to base 10, as a natural one. Minus infinity is allowed: it is probability zero.
inline std::optional<float> parse_log(Text field) {
    auto value = parse_float(field);
    if (!value || !(*value < 1e30f)) return {};
    return *value < -1e30f ? -INFINITY : float(*value * M_LN10);
}

class Vocabulary {
public:
    void add(Text word, int32_t number) { numbers[storage_.emplace_back(word)] = number; }

    std::unordered_map<Text, int32_t> numbers;

private:
    std::deque<std::string> storage_;  // a deque never moves what the keys point at
};

}  // namespace lm
