"""Small random n-gram models, and their probabilities straight from the definition."""

import math
import random

BOS, EOS = 13, 14


def random_ngrams(seed, order=3, words=4, keep=0.5):
    """{n-gram: (log probability, log back-off weight)}, to base 10, for the words 1 to `words`.

    As in a pruned model, an n-gram's suffix may be missing. Some back-off weights are above 1.
    """
    chance = random.Random(seed)
    ngrams, histories = {}, [()]
    for length in range(1, order + 1):
        vocabulary = [*range(1, words + 1), EOS] + [BOS] * (length == 1)
        longer = [(*history, word) for history in histories for word in vocabulary]
        longer = [ngram for ngram in longer if length == 1 or chance.random() < keep]
        for ngram in longer:
            has_backoff = length < order and ngram[-1] != EOS and chance.random() < 0.8
            backoff = round(chance.uniform(-1, 0.3), 5) if has_backoff else 0
            ngrams[ngram] = round(chance.uniform(-2, -0.1), 5), backoff
        histories = [ngram for ngram in longer if ngram[-1] != EOS]
    return ngrams


def arpa_text(ngrams, names=None):
    """The lines of each section are shuffled."""
    sections = [[] for _ in range(max(map(len, ngrams)))]
    for ngram, (log_prob, backoff) in ngrams.items():
        words = " ".join(names[word] if names else str(word) for word in ngram)
        sections[len(ngram) - 1].append(
            f"{log_prob}\t{words}" + (f"\t{backoff}" if backoff else "")
        )
    lines = ["\\data\\", *(f"ngram {n}={len(each)}" for n, each in enumerate(sections, 1))]
    for length, section in enumerate(sections, 1):
        random.Random(0).shuffle(section)
        lines += ["", f"\\{length}-grams:", *section]
    return "\n".join([*lines, "", "\\end\\", ""])


def const_arpa_cost(ngrams, words, unk=None):
    """Of a sentence. As in Kaldi, a history that nothing extends is forgotten at no cost."""
    extended = {ngram[:-1] for ngram in ngrams}

    def log_prob(history, word):
        if (*history, word) in ngrams:
            return ngrams[(*history, word)][0]
        if not history:
            return -math.inf
        return ngrams.get(history, (0, 0))[1] + log_prob(history[1:], word)

    total, history = 0, (BOS,)
    for word in (*words, EOS):
        total += log_prob(history, word if (word,) in ngrams else unk)
        history = (*history, word)
        while history not in extended:
            history = history[1:]
    return -total * math.log(10)


def backoff_fst_cost(ngrams, words):
    """Of a sentence's best path, which may back off even where the n-gram is there."""

    def best(history, rest):
        if not rest:
            return 0
        options = [-math.inf]
        if (ngram := (*history, rest[0])) in ngrams:
            options.append(ngrams[ngram][0] + best(ngram, rest[1:]))
        if history:
            options.append(ngrams.get(history, (0, 0))[1] + best(history[1:], rest))
        return max(options)

    return -best((BOS,), (*words, EOS)) * math.log(10)
