// The runs that papers' claims and plots need, and the figures that those leave.
#pragma once

#include "apps/batch/batch.hpp"
#include "apps/reproduce/paper.hpp"

namespace spindrift::apps::reproduce {

struct Setup {
    bool is_full = false;
    /// The user's, for every run.
    Texts overrides;
    std::filesystem::path out;
    std::size_t jobs = 1;
};

/// What a figure matched in one run: each number, by the name that stood for its last wildcard.
using Matches = std::vector<std::pair<std::string, double>>;

class Experiments {
public:
    /// Validates every run. Throws `config::Error`.
    Experiments(std::span<const Paper> papers, Setup setup);

    batch::Batch& batch() { return batch_; }

    /// An element for each seed, or none unless all have succeeded and have the figure.
    std::vector<Matches> measure(const Paper& paper, const Texts& parts) const;

private:
    /// Some parts, merged.
    struct Measurement {
        batch::Variant variant;
        Texts figure;
        double factor = 1;
    };

    Measurement merge(const Paper& paper, const Texts& parts) const;
    std::vector<batch::Variant> needs_of(std::span<const Paper> papers) const;

    Setup setup_;
    std::vector<batch::Variant> variants_;
    batch::Batch batch_;
};

/// The parts of each of a series' measurements.
std::vector<Texts> points_of(const Plot& plot, const std::string& series);

}  // namespace spindrift::apps::reproduce
