#include "apps/reproduce/experiments.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <fnmatch.h>
#include <nlohmann/json.hpp>

#include "apps/cli/log.hpp"
#include "common/config/document.hpp"

namespace spindrift::apps::reproduce {
namespace {

using Json = nlohmann::ordered_json;

/// An element of a list goes by its first field, such as a band's size.
std::string name_of(const Json& parent, const std::string& key, const Json& child) {
    return parent.is_array() && child.is_object() && !child.empty() ? child.front().dump() : key;
}

// NOLINTNEXTLINE(misc-no-recursion): no deeper than a summary.
void collect(const Json& node, std::string_view path, const std::string& name, Matches& matches) {
    if (path.empty() && node.is_number()) {
        matches.emplace_back(name, node.get<double>());
    }
    if (path.empty() || !node.is_structured()) {
        return;
    }
    const std::string pattern{path.substr(0, path.find('/'))};
    path.remove_prefix(std::min(pattern.size() + 1, path.size()));
    for (const auto& item : node.items()) {
        const std::string own = name_of(node, item.key(), item.value());
        if (fnmatch(pattern.c_str(), own.c_str(), FNM_EXTMATCH) == 0) {
            collect(item.value(), path, own == pattern ? name : own, matches);
        }
    }
}

}  // namespace

Experiments::Experiments(std::span<const Paper> papers, Setup setup)
    : setup_(std::move(setup)), variants_(needs_of(papers)), batch_(variants_, setup_.out, setup_.jobs) {}

Experiments::Measurement Experiments::merge(const Paper& paper, const Texts& parts) const {
    Measurement merged{{.seeds = 3}};
    batch::Variant& variant = merged.variant;
    // Both sizes keep their runs, so that a quick look does not cost the hours of a full one.
    variant.folder_stem = setup_.out / (paper.name + (setup_.is_full ? "-full" : "")) / "";
    const auto add = [&](const Part& part) {
        variant.scenario = part.scenario.value_or(variant.scenario);
        variant.overrides.insert(variant.overrides.end(), part.set.begin(), part.set.end());
        if (!setup_.is_full) {
            variant.overrides.insert(variant.overrides.end(), part.scaled.begin(), part.scaled.end());
        }
        variant.seeds = part.seeds.value_or(variant.seeds);
        variant.shows_warnings &= part.warnings;
        merged.figure = part.figure.empty() ? merged.figure : part.figure;
        merged.factor = part.factor.value_or(part.figure.empty() ? merged.factor : 1);
        merged.factor = setup_.is_full ? merged.factor : part.scaled_factor.value_or(merged.factor);
    };
    add(paper.base);
    for (const Part& part : paper.parts) {
        if (std::ranges::count(parts, part.name) > 0) {
            add(part);
            variant.folder_stem += part.shapes_a_run() ? part.name + ',' : "";
        }
    }
    variant.overrides.insert(variant.overrides.end(), setup_.overrides.begin(), setup_.overrides.end());
    if (variant.scenario.empty() || merged.figure.empty()) {
        throw config::Error{fmt::format("{}: neither [base] nor any of the parts {} has a `{}`", paper.name,
                                        fmt::join(parts, ", "),
                                        merged.figure.empty() ? "figure" : "scenario")};
    }
    return merged;
}

std::vector<batch::Variant> Experiments::needs_of(std::span<const Paper> papers) const {
    std::vector<batch::Variant> variants;
    const auto need = [&](const Paper& paper, const Texts& parts) {
        batch::Variant variant = merge(paper, parts).variant;
        const auto same = std::ranges::find(variants, variant.folder_stem, &batch::Variant::folder_stem);
        if (same == variants.end()) {
            variants.push_back(std::move(variant));
        } else {
            same->seeds = std::max(same->seeds, variant.seeds);
        }
    };
    for (const Paper& paper : papers) {
        for (const Claim& claim : paper.claims) {
            need(paper, claim.of);
            if (claim.as != Form::value) {
                need(paper, claim.against);
            }
        }
        for (const Plot& plot : paper.plots) {
            for (const std::string& series : plot.series) {
                std::ranges::for_each(points_of(plot, series),
                                      [&](const Texts& parts) { need(paper, parts); });
            }
        }
    }
    return variants;
}

std::vector<Matches> Experiments::measure(const Paper& paper, const Texts& parts) const {
    const Measurement wanted = merge(paper, parts);
    const auto variant =
        std::ranges::find(variants_, wanted.variant.folder_stem, &batch::Variant::folder_stem);
    const std::vector<batch::Run>& runs = batch_.runs();
    const std::size_t first =
        std::ranges::find(runs, static_cast<std::size_t>(variant - variants_.begin()), &batch::Run::variant) -
        runs.begin();
    std::vector<Matches> seeds;
    for (std::size_t run = first; run < first + wanted.variant.seeds; ++run) {
        if (batch_.results()[run].status != batch::Result::Status::ok) {
            return {};
        }
        const Json summary = batch::read_summary(runs[run]);
        Matches& matches = seeds.emplace_back();
        for (const std::string& path : wanted.figure) {
            const std::size_t before = matches.size();
            collect(summary, path, path, matches);
            if (matches.size() == before) {
                log::error(fmt::format("{}: the figure {} matches no number in {}", paper.name,
                                       config::quote(path), (runs[run].folder / "summary.json").string()));
                return {};
            }
        }
        for (auto& [name, value] : matches) {
            value *= wanted.factor;
        }
    }
    return seeds;
}

std::vector<Texts> points_of(const Plot& plot, const std::string& series) {
    Texts shared = plot.of;
    shared.push_back(series);
    std::vector<Texts> points(std::max<std::size_t>(plot.x.size(), 1), shared);
    for (std::size_t place = 0; place < plot.x.size(); ++place) {
        points[place].push_back(plot.x[place]);
    }
    return points;
}

}  // namespace spindrift::apps::reproduce
