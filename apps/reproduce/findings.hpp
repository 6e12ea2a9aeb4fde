// A paper's claims with their verdicts, and the numbers of its plots.
#pragma once

#include "apps/reproduce/experiments.hpp"

namespace spindrift::apps::reproduce {

/// Empty if a run has not succeeded, or lacks it.
using Figure = std::optional<batch::OverSeeds>;

inline constexpr int shown_digits = 3;
/// A mean this close to a published figure reproduces it. A range or a bound has no such margin.
inline constexpr double tolerance = 0.1;

struct Judged {
    std::string claim;
    /// As in "3 to 5.2".
    std::string published;
    Figure measured;
    /// "reproduced", "exceeded" or "differs"; empty without a figure.
    std::string_view verdict;
    std::string cause;
};

struct Chart {
    struct Series {
        std::string label;
        /// One for each place.
        std::vector<Figure> figures;
    };

    const Plot* plot;
    Texts places;
    std::vector<Series> series;
};

struct Findings {
    std::string paper;
    std::string title;
    Texts paragraphs;
    std::vector<Judged> claims;
    std::vector<Chart> charts;

    /// Every claim and every series has figures.
    bool is_whole() const;
};

Findings findings_of(const Paper& paper, const Experiments& experiments, bool is_full);

}  // namespace spindrift::apps::reproduce
