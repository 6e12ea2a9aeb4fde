#include "apps/reproduce/report.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "apps/cli/options.hpp"
#include "apps/cli/table.hpp"
#include "apps/report/page.hpp"
#include "common/config/text.hpp"

namespace spindrift::apps::reproduce {
namespace {

using report::Json;

std::string size_note(const Setup& setup) {
    const std::string size = setup.is_full ? "These runs have the papers' sizes."
                                           : "These runs are scaled down to take minutes, so some differ "
                                             "from those of --full, which has the papers' sizes.";
    return setup.overrides.empty()
               ? size
               : config::printable(fmt::format("{} All have {}.", size, fmt::join(setup.overrides, ", ")));
}

std::string verdict_note() {
    return fmt::format(
        "A figure is the mean over the seeds, with their range. A claim is reproduced if that mean is in the "
        "published range, or within {:.0f}% of the published figure. It is exceeded if ours is better than "
        "that.",
        tolerance * 100);
}

/// Without a range where the seeds agree.
std::string shown(const Figure& figure) {
    if (!figure) {
        return "-";
    }
    const auto digits = [](double value) { return fmt::format("{}", report::rounded(value, shown_digits)); };
    return digits(figure->low) == digits(figure->high)
               ? digits(figure->mean)
               : fmt::format("{} ({} to {})", digits(figure->mean), digits(figure->low),
                             digits(figure->high));
}

Row row_of(const Judged& judged) {
    return {judged.claim, judged.published, shown(judged.measured),
            judged.verdict.empty() ? "no result" : std::string{judged.verdict}};
}

std::string markdown_text(std::string_view text) {
    std::string escaped;
    for (const char letter : text) {
        escaped += std::string_view{"\\`*_[]<>|&~#"}.find(letter) == std::string_view::npos ? "" : "\\";
        escaped += letter;
    }
    return escaped;
}

std::string markdown_table(std::vector<Row> rows) {
    rows.insert(rows.begin() + 1, Row(rows.front().size(), "---"));
    std::string text = "\n";
    for (Row& row : rows) {
        std::ranges::transform(row, row.begin(), markdown_text);
        text += fmt::format("| {} |\n", fmt::join(row, " | "));
    }
    return text;
}

std::vector<Row> rows_of(const Chart& chart) {
    std::vector<Row> rows{{chart.plot->x_label}};
    for (const std::string& place : chart.places) {
        rows.push_back({place});
    }
    for (const Chart::Series& series : chart.series) {
        rows.front().push_back(series.label);
        for (std::size_t place = 0; place < series.figures.size(); ++place) {
            rows[place + 1].push_back(shown(series.figures[place]));
        }
    }
    return rows;
}

std::string markdown_of(const Chart& chart) {
    return fmt::format(
        "\n### {}\n\n{}.{}\n{}", markdown_text(chart.plot->title), markdown_text(chart.plot->y_label),
        chart.plot->text ? ' ' + markdown_text(*chart.plot->text) : "", markdown_table(rows_of(chart)));
}

Json data_of(const Chart& chart) {
    Json series = Json::array();
    for (const Chart::Series& own : chart.series) {
        Json spreads = Json::array();
        for (const Figure& figure : own.figures) {
            spreads.push_back(figure ? Json{figure->mean, figure->low, figure->high} : Json());
        }
        series.push_back({{"name", own.label}, {"spreads", spreads}});
    }
    return {{"title", chart.plot->title},     {"caption", chart.plot->text.value_or("")},
            {"x_label", chart.plot->x_label}, {"y_label", chart.plot->y_label},
            {"labels", chart.places},         {"series", series}};
}

}  // namespace

std::string to_text(std::span<const Findings> papers, const Setup& setup) {
    std::string text;
    for (const Findings& paper : papers) {
        if (paper.claims.empty()) {
            for (const Chart& chart : paper.charts) {
                text += fmt::format("{}. {}. {}\n{}\n", paper.title, chart.plot->title, chart.plot->y_label,
                                    format_table(rows_of(chart)));
            }
            continue;
        }
        std::vector<Row> rows{{paper.title, "published", "measured", "verdict"}};
        Texts causes;
        for (const Judged& judged : paper.claims) {
            Row& row = rows.emplace_back(row_of(judged));
            if (!judged.cause.empty()) {
                const auto place =
                    static_cast<std::size_t>(std::ranges::find(causes, judged.cause) - causes.begin());
                causes.resize(std::max(causes.size(), place + 1), judged.cause);
                row.back() += fmt::format(" [{}]", place + 1);
            }
        }
        text += format_table(rows, {true, false, false, true});
        for (std::size_t place = 0; place < causes.size(); ++place) {
            text += fmt::format("[{}] {}\n", place + 1, causes[place]);
        }
        text += '\n';
    }
    return fmt::format("{}{}\n{}\n", text, verdict_note(), size_note(setup));
}

std::string to_csv(std::span<const Findings> papers) {
    std::string text = "paper,claim,published,measured,verdict\n";
    // A number is not quoted as a text would be, since a minus sign is no formula here.
    for (const Findings& paper : papers) {
        for (const Judged& judged : paper.claims) {
            text += fmt::format(
                "{},{},{},{},{}\n", csv_text(paper.paper), csv_text(judged.claim), judged.published,
                judged.measured ? fmt::format("{}", report::rounded(judged.measured->mean)) : "",
                judged.verdict);
        }
    }
    return text;
}

std::string to_markdown(std::span<const Findings> papers, const Setup& setup) {
    std::string text = fmt::format(
        "# Measurements\n\nWhat the mechanisms achieve in Spindrift, beside their papers. `spindrift "
        "reproduce{}` wrote this page.\n"
        "All runs use the virtual clock, so the figures do not depend on your machine. {}\n\n{}\n",
        setup.is_full ? " --full" : "", markdown_text(size_note(setup)), verdict_note());
    for (const Findings& paper : papers) {
        text += fmt::format("\n## {}\n", markdown_text(paper.title));
        for (const std::string& paragraph : paper.paragraphs) {
            text += fmt::format("\n{}\n", markdown_text(paragraph));
        }
        std::vector<Row> rows{{"Claim", "Published", "Measured", "Verdict", "Why"}};
        for (const Judged& judged : paper.claims) {
            rows.emplace_back(row_of(judged)).push_back(judged.cause);
        }
        text += paper.claims.empty() ? "" : markdown_table(rows);
        for (const Chart& chart : paper.charts) {
            text += markdown_of(chart);
        }
    }
    return text;
}

std::string to_page(std::span<const Findings> papers, const Setup& setup) {
    Json data = Json::array();
    for (const Findings& paper : papers) {
        Json claims = Json::array();
        for (const Judged& judged : paper.claims) {
            claims.emplace_back(row_of(judged)).push_back(judged.cause);
        }
        Json charts = Json::array();
        for (const Chart& chart : paper.charts) {
            charts.push_back(data_of(chart));
        }
        data.push_back({{"title", paper.title},
                        {"paragraphs", paper.paragraphs},
                        {"claims", claims},
                        {"charts", charts}});
    }
    return report::page_around({{"page", "reproduce"},
                                {"version", version},
                                {"is_full", setup.is_full},
                                {"size_note", size_note(setup)},
                                {"verdict_note", verdict_note()},
                                {"papers", data}});
}

}  // namespace spindrift::apps::reproduce
