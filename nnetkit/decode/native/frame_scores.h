// The acoustic cost of each input label in one frame.
#pragma once

#include <cstdint>
#include <limits>

constexpr float INFINITE_COST = std::numeric_limits<float>::infinity();

struct FrameScores {
    // Labels that take no frame point at an extra, infinite cost. So one comparison with the
    // cutoff passes over them, and over the arcs that the beam prunes.
    const int32_t *pdf_of_label;
    const float *cost_of_pdf;
    int32_t no_pdf;

    // An arc is followed either with a frame, or as an epsilon arc. The other way costs infinity.
    template <bool emitting> float cost(int32_t label) const {
        if (emitting) return cost_of_pdf[pdf_of_label[label]];
        return pdf_of_label[label] == no_pdf ? 0 : INFINITE_COST;
    }
};
