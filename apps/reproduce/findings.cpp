#include "apps/reproduce/findings.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "apps/cli/log.hpp"
#include "apps/report/page.hpp"

namespace spindrift::apps::reproduce {
namespace {

/// For each seed.
std::vector<double> sums_of(const std::vector<Matches>& seeds) {
    std::vector<double> sums(seeds.size());
    for (std::size_t seed = 0; seed < seeds.size(); ++seed) {
        for (const auto& [name, value] : seeds[seed]) {
            sums[seed] += value;
        }
    }
    return sums;
}

double in_form(Form form, double ratio) {
    switch (form) {
        case Form::percent:
            return 100 * ratio;
        case Form::percent_less:
            return 100 * (1 - ratio);
        case Form::percent_more:
            return 100 * (ratio - 1);
        default:
            return ratio;
    }
}

Figure figure_of(const Claim& claim, const Paper& paper, const Experiments& experiments) {
    std::vector<double> values = sums_of(experiments.measure(paper, claim.of));
    if (claim.as != Form::value) {
        const std::vector<double> others = sums_of(experiments.measure(paper, claim.against));
        values.resize(std::min(values.size(), others.size()));
        for (std::size_t seed = 0; seed < values.size(); ++seed) {
            if (others[seed] == 0) {
                log::error(
                    fmt::format("{}: claim.{}: what it is measured against is 0", paper.name, claim.name));
                return std::nullopt;
            }
            values[seed] = in_form(claim.as, values[seed] / others[seed]);
        }
    }
    return batch::over_seeds(values);
}

Judged judge(const Claim& claim, const Figure& figure, bool is_full) {
    Judged judged{claim.text, fmt::format("{}", fmt::join(claim.published, " to ")), figure};
    if (!figure) {
        return judged;
    }
    // The verdict is on the figure that the reader sees.
    const double mean = report::rounded(figure->mean, shown_digits);
    const double nearest = std::clamp(mean, claim.published.front(), claim.published.back());
    if (std::abs(mean - nearest) <= (claim.published.size() == 1 ? tolerance * std::abs(nearest) : 0)) {
        judged.verdict = "reproduced";
        return judged;
    }
    const Better side = mean > nearest ? Better::higher : Better::lower;
    judged.verdict = side == claim.better ? "exceeded" : "differs";
    judged.cause = (!is_full && claim.scaled_cause ? claim.scaled_cause : claim.cause).value_or("");
    return judged;
}

std::string label_of(const Paper& paper, const std::string& part) {
    return paper.part(part).label.value_or(part);
}

/// For a plot without `x`. Each new name gets a place.
std::vector<Figure> figures_by_name(const std::vector<Matches>& seeds, Texts& places) {
    std::vector<std::vector<double>> values;
    for (const Matches& matches : seeds) {
        for (const auto& [name, value] : matches) {
            const auto place = static_cast<std::size_t>(std::ranges::find(places, name) - places.begin());
            places.resize(std::max(places.size(), place + 1), name);
            values.resize(places.size());
            values[place].push_back(value);
        }
    }
    std::vector<Figure> figures(values.size());
    std::ranges::transform(values, figures.begin(), [](const auto& own) { return batch::over_seeds(own); });
    return figures;
}

Chart chart_of(const Plot& plot, const Paper& paper, const Experiments& experiments) {
    Chart chart{&plot};
    for (const std::string& part : plot.x) {
        chart.places.push_back(label_of(paper, part));
    }
    for (const std::string& part : plot.series) {
        Chart::Series ours{label_of(paper, part)};
        for (const Texts& point : points_of(plot, part)) {
            const std::vector<Matches> seeds = experiments.measure(paper, point);
            if (plot.x.empty()) {
                ours.figures = figures_by_name(seeds, chart.places);
            } else {
                ours.figures.push_back(batch::over_seeds(sums_of(seeds)));
            }
        }
        chart.series.push_back(ours);
        if (const auto published = std::ranges::find(plot.published, part, &Plot::Published::name);
            published != plot.published.end()) {
            Chart::Series& theirs = chart.series.emplace_back(ours.label + ", published");
            for (const double value : published->values) {
                theirs.figures.emplace_back(batch::OverSeeds{1, value, value, value});
            }
        }
    }
    for (Chart::Series& series : chart.series) {
        series.figures.resize(chart.places.size());
    }
    return chart;
}

}  // namespace

bool Findings::is_whole() const {
    const auto has_figures = [](const Chart::Series& series) {
        return std::ranges::any_of(series.figures, &Figure::has_value);
    };
    return std::ranges::all_of(claims, &Figure::has_value, &Judged::measured) &&
           std::ranges::all_of(
               charts, [&](const Chart& chart) { return std::ranges::all_of(chart.series, has_figures); });
}

Findings findings_of(const Paper& paper, const Experiments& experiments, bool is_full) {
    Findings findings{paper.name, paper.title, paper.text};
    if (!is_full && paper.scaled_text) {
        findings.paragraphs.push_back(*paper.scaled_text);
    }
    for (const Claim& claim : paper.claims) {
        findings.claims.push_back(judge(claim, figure_of(claim, paper, experiments), is_full));
    }
    for (const Plot& plot : paper.plots) {
        findings.charts.push_back(chart_of(plot, paper, experiments));
    }
    return findings;
}

}  // namespace spindrift::apps::reproduce
