// Parses an ARPA file, which is fed in pieces. arpa.py shows the format.
#pragma once

#include <stdexcept>

#include "arpa_fields.hpp"
#include "ngram_tree.hpp"

namespace lm {

// How the words of the file become numbers.
enum WordMode { NUMBERS_IN_FILE, FIXED_VOCABULARY, GROWING_VOCABULARY };

// N-grams that were left out for one reason.
struct Omissions {
    int64_t count = 0;
    std::string first;

    void add(Text example) {
        if (!count++) first = example;
    }
};

// Throws std::invalid_argument for a bad file; `line_number` then says where.
class ArpaParser {
public:
    ArpaParser(WordMode mode, size_t max_order, int64_t max_word, bool skip_orphans)
        : mode_(mode), max_order_(max_order), max_word_(max_word), skip_orphans_(skip_orphans) {}

    NgramTree tree;
    Vocabulary vocabulary;
    Omissions unknown_words, orphans, repeats;
    int64_t line_number = 1;

    // Lines end at LF or CR. Only LF counts for their numbers, so that CRLF counts once.
    void feed(const char *data, size_t size) {
        size_t start = 0;
        for (size_t at = 0; at < size; ++at) {
            if (data[at] != '\n' && data[at] != '\r') continue;
            Text line(data + start, at - start);
            parse_line(unfinished_.empty() ? line : Text(unfinished_.append(line)));
            unfinished_.clear();
            line_number += data[at] == '\n';
            start = at + 1;
        }
        unfinished_.append(data + start, size - start);
        if (unfinished_.size() > MAX_LINE_BYTES) fail("the line has over a million characters");
    }

    void finish() {
        // Any other line without an ending is a stump, and its faults would only mislead.
        if (unfinished_.find('\\') != std::string::npos) parse_line(unfinished_);
        if (part_ == PREAMBLE) fail("found no \\data\\ line, so this is no ARPA language model");
        if (part_ != AFTER_END) fail("the file ends without \\end\\; it was probably cut short");
    }

private:
    static constexpr size_t MAX_LINE_BYTES = 1 << 20;

    [[noreturn]] static void fail(const std::string &message) {
        throw std::invalid_argument(message);
    }

    static std::string quoted(Text text) {
        return "'" + std::string(text.substr(0, 60)) + (text.size() > 60 ? "...'" : "'");
    }

    void parse_line(Text line) {
        split_fields(line, fields_);
        if (fields_.empty() || part_ == AFTER_END) return;
        if (part_ == NGRAMS && fields_[0][0] != '\\') return parse_ngram(line);

        std::string keyword;  // the line without spaces, in lower case
        for (Text field : fields_)
            for (char c : field) keyword += c >= 'A' && c <= 'Z' ? char(c - 'A' + 'a') : c;
        if (part_ == PREAMBLE) {
            if (keyword == "\\data\\") part_ = COUNTS;
        } else if (keyword[0] == '\\') {
            start_section(keyword, line);
        } else if (keyword.rfind("ngram", 0) == 0) {  // some toolkits add remarks among these
            parse_count_line(Text(keyword).substr(5), line);
        }
    }

    void parse_count_line(Text setting, Text line) {
        size_t equals = setting.find('=');
        auto order = parse_count(setting.substr(0, equals));
        auto count = equals == Text::npos ? std::nullopt : parse_count(setting.substr(equals + 1));
        if (!order || !count || *order == 0)
            fail("expected a count such as 'ngram 1=200', found " + quoted(line));
        if (size_t(*order) > max_order_)
            fail("n-grams may have at most " + std::to_string(max_order_) + " words");
        counts_.resize(std::max(counts_.size(), size_t(*order)));
        counts_[*order - 1] = *count;
    }

    void start_section(const std::string &keyword, Text line) {
        if (counts_.empty()) fail("expected counts such as 'ngram 1=200' before " + quoted(line));
        if (order_ > 0) finish_order();
        // The sections of orders without n-grams may be left out.
        while (++order_ <= counts_.size()) {
            std::string heading = "\\" + std::to_string(order_) + "-grams:";
            if (keyword == heading) {
                part_ = NGRAMS;
                lines_in_section_ = 0;
                return;
            }
            if (counts_[order_ - 1] > 0) fail("expected " + heading + ", found " + quoted(line));
            finish_order();
        }
        if (keyword != "\\end\\") fail("expected \\end\\, found " + quoted(line));
        part_ = AFTER_END;
    }

    void finish_order() {
        tree.finish_order([&](const Ngram &kept, const Ngram &other) {
            // Kaldi takes repeats in the highest order, so models that are in use have them.
            bool agree = kept.log_prob == other.log_prob && kept.log_backoff == other.log_backoff;
            if (!agree && order_ < counts_.size())
                fail("the section above has two values for the n-gram " + quoted(spelled(kept)));
            repeats.add(repeats.count ? "" : spelled(kept));
        });
    }

    std::string spelled(const Ngram &ngram) const {
        std::string text;
        for (int32_t number : tree.words_of(ngram)) {
            std::string word = std::to_string(number);
            for (auto &[name, its_number] : vocabulary.numbers)
                if (its_number == number) word = name;
            text += text.empty() ? word : " " + word;
        }
        return text;
    }

    void parse_ngram(Text line) {
        if (fields_.size() != order_ + 1 && fields_.size() != order_ + 2)
            fail("expected a log probability, " + std::to_string(order_) +
                 " word(s) and perhaps a back-off weight, found " + quoted(line));
        // Fewer than were announced are fine: Kaldi's scripts drop the lines of unknown words.
        if (++lines_in_section_ > counts_[order_ - 1])
            fail("the \\data\\ section announces only " + std::to_string(counts_[order_ - 1]) +
                 " " + std::to_string(order_) + "-grams, but there are more");
        float log_prob = log_value(fields_[0]);
        float log_backoff = fields_.size() == order_ + 2 ? log_value(fields_.back()) : 0;
        if (order_ == counts_.size()) log_backoff = 0;  // the longest n-grams are no histories

        words_.clear();
        for (size_t at = 1; at <= order_; ++at) {
            words_.push_back(word_number(fields_[at]));
            if (words_.back() < 0) return unknown_words.add(fields_[at]);
        }
        int32_t parent = find_parent();
        if (parent == NgramTree::MISSING) {
            if (skip_orphans_) return orphans.add(line);
            fail("the model lacks the n-gram of all but the last word of " + quoted(line));
        }
        if (tree.ngrams.size() >= INT32_MAX) fail("the model has over two billion n-grams");
        tree.ngrams.push_back({parent, words_.back(), log_prob, log_backoff});
    }

    static float log_value(Text field) {
        auto value = parse_log(field);
        if (!value) fail("expected a logarithm such as -1.25, found " + quoted(field));
        return *value;
    }

    // -1 for a word that a fixed vocabulary lacks.
    int32_t word_number(Text word) {
        int64_t number;
        if (mode_ == NUMBERS_IN_FILE) {
            auto parsed = parse_count(word);
            if (!parsed)
                fail("expected the number of a word, found " + quoted(word) +
                     "; a model with words needs their table, words.txt");
            number = *parsed;
        } else if (auto found = vocabulary.numbers.find(word); found != vocabulary.numbers.end()) {
            number = found->second;
        } else if (mode_ == GROWING_VOCABULARY) {
            number = vocabulary.numbers.size() + 1;
            vocabulary.add(word, int32_t(number));
        } else {
            return -1;
        }
        if (number < 1 || number > max_word_)
            fail("the word " + quoted(word) + " needs a number from 1 to " +
                 std::to_string(max_word_));
        return int32_t(number);
    }

    // Neighbouring lines mostly start alike, so the walk from the root is kept for the next one.
    int32_t find_parent() {
        int32_t ngram = NgramTree::ROOT;
        for (size_t depth = 0; depth + 1 < words_.size(); ++depth) {
            if (depth >= walk_.size() || tree.ngrams[walk_[depth]].word != words_[depth]) {
                walk_.resize(depth);
                int32_t child = tree.child(ngram, words_[depth]);
                if (child == NgramTree::MISSING) return child;
                walk_.push_back(child);
            }
            ngram = walk_[depth];
        }
        return ngram;
    }

    WordMode mode_;
    size_t max_order_;
    int64_t max_word_;
    bool skip_orphans_;

    enum { PREAMBLE, COUNTS, NGRAMS, AFTER_END } part_ = PREAMBLE;
    std::vector<int64_t> counts_;  // as announced, for each order
    size_t order_ = 0;             // of the present section
    int64_t lines_in_section_ = 0;
    std::string unfinished_;  // the start of a line that the next piece goes on with
    std::vector<Text> fields_;
    std::vector<int32_t> words_, walk_;
};

}  // namespace lm
