#include "apps/reproduce/paper.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "apps/batch/runs.hpp"
#include "apps/cli/log.hpp"
#include "common/config/document.hpp"

namespace spindrift::apps::reproduce {

using config::Section;

constexpr std::size_t max_tables = 256;

static constexpr auto enum_names(Form /*unused*/) {
    return std::to_array<std::string_view>({"value", "ratio", "percent", "percent-less", "percent-more"});
}

static constexpr auto enum_names(Better /*unused*/) {
    return std::to_array<std::string_view>({"higher", "lower"});
}

static void describe(Section& section, Part& part) {
    section.key("label", part.label, "What a plot calls it.", {.unset = "its name"});
    section.key("scenario", part.scenario, "The scenario to run.");
    section.key("set", part.set, "Changes to the scenario, as `--set` takes them.");
    section.key("scaled", part.scaled, "Further changes, which `--full` leaves out.");
    section.key("seeds", part.seeds, "How many seeds to run.", {.min = 1, .max = 1000, .unset = "3"});
    section.key("warnings", part.warnings, "Turn it off if the scenario's warnings are expected.");
    section.key(
        "figure", part.figure,
        "Paths in summary.json, such as `workloads/*/goodput_gbps`. All numbers that match are added up.");
    section.key("factor", part.factor, "Multiplies the figure, to give it the paper's unit.", {.unset = "1"});
    section.key("scaled_factor", part.scaled_factor, "Takes its place without `--full`.",
                {.unset = "the same"});
}

static void describe(Section& section, Claim& claim) {
    section.key("text", claim.text, "The claim in a line, with its unit.", {.required = true});
    section.key("of", claim.of, "The parts of the measurement.", {.required = true});
    section.key("as", claim.as, "How it is compared with a second one, for each seed that both have.");
    section.when(claim.as != Form::value, "as", [&] {
        section.key("against", claim.against, "The parts of the second measurement.", {.required = true});
    });
    section.key("published", claim.published, "The paper's figure, or the two ends of its range.",
                {.required = true});
    section.key("better", claim.better, "The side on which the claim is exceeded.", {.unset = "neither"});
    section.key("cause", claim.cause, "Why ours is different. It shows unless the claim is reproduced.");
    section.key("scaled_cause", claim.scaled_cause, "Shows in its place without `--full`.");
    if (claim.published.size() > 2 || !std::ranges::is_sorted(claim.published)) {
        section.error("published", "expected one figure, or the low and then the high end of a range");
    }
}

static void describe(Section& section, Plot::Published& published) {
    section.key("values", published.values, "One for each `x`, from the first on.", {.required = true});
}

static void describe(Section& section, Plot& plot) {
    section.key("title", plot.title, "What it shows.", {.required = true});
    section.key("text", plot.text, "How to read it.");
    section.key("of", plot.of, "The parts that all its measurements have.");
    section.key("x", plot.x, "A further part for each place on the x axis.",
                {.unset = "a place for each number that the figure matches"});
    section.key("x_label", plot.x_label, "What the x axis shows.", {.required = true});
    section.key("y_label", plot.y_label, "What the figure is, with its unit.", {.required = true});
    section.key("series", plot.series, "A further part for each series.", {.required = true});
    section.tables("published", plot.published, "The paper's figures for the series of this name.",
                   max_tables);
}

static void describe(Section& root, Paper& paper) {
    root.key("title", paper.title, "The heading of its results.", {.required = true});
    root.key("text", paper.text, "Paragraphs on the paper and the set-up.");
    root.key("scaled_text", paper.scaled_text, "What is smaller without `--full`.");
    root.table("base", paper.base, "The part that every measurement has.");
    root.tables("part", paper.parts,
                "A piece of an experiment. Where two disagree, the later one in the file wins.", max_tables);
    root.tables("claim", paper.claims, "A row of the results.", max_tables);
    root.tables("plot", paper.plots, "A chart of the report, and a table of results.md.", max_tables);
}

namespace {

void check_parts(const config::Document& document, const Paper& paper, config::KeyPath key,
                 const Texts& names) {
    for (const std::string& name : names) {
        if (std::ranges::count(paper.parts, name, &Part::name) == 0) {
            document.error(key, fmt::format("there is no part named {}", config::quote(name)));
        }
    }
}

void check(const config::Document& document, const Paper& paper) {
    if (paper.name.starts_with('.')) {
        document.error({"title"}, "the file's name names a folder, so it cannot begin with a dot");
    }
    if (paper.claims.empty() && paper.plots.empty()) {
        document.error({"claim"}, "expected at least one [claim.NAME] or [plot.NAME]");
    }
    for (const Part& part : paper.parts) {
        if (!std::ranges::all_of(part.name, batch::is_plain)) {
            document.error({"part", part.name},
                           "it names folders, so it may only have letters, digits and . _ -");
        }
    }
    for (const Claim& claim : paper.claims) {
        check_parts(document, paper, {"claim", claim.name, "of"}, claim.of);
        check_parts(document, paper, {"claim", claim.name, "against"}, claim.against);
    }
    for (const Plot& plot : paper.plots) {
        check_parts(document, paper, {"plot", plot.name, "of"}, plot.of);
        check_parts(document, paper, {"plot", plot.name, "x"}, plot.x);
        check_parts(document, paper, {"plot", plot.name, "series"}, plot.series);
        for (const Plot::Published& published : plot.published) {
            if (std::ranges::count(plot.series, published.name) == 0 ||
                published.values.size() > plot.x.size()) {
                document.error({"plot", plot.name, "published", published.name},
                               "expected one of the `series`, with at most one value for each `x`");
            }
        }
    }
}

}  // namespace

const Part& Paper::part(std::string_view wanted) const {
    return *std::ranges::find(parts, wanted, &Part::name);
}

Paper read_paper(const std::filesystem::path& file) {
    config::Document document = config::Document::from_file(file);
    Paper paper{.name = file.stem()};
    document.read(paper);
    check(document, paper);
    std::ranges::for_each(document.warnings(), log::warning);
    return paper;
}

std::string paper_reference() {
    return config::reference<Paper>();
}

}  // namespace spindrift::apps::reproduce
