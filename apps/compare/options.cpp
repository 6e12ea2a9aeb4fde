#include "apps/compare/options.hpp"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "apps/batch/jobs.hpp"
#include "apps/cli/flags.hpp"
#include "apps/cli/options.hpp"
#include "common/config/document.hpp"

namespace spindrift::apps::compare {
namespace {

constexpr std::array<Flag, 8> known_flags{{
    {"vary", "KEY=A,B,C", "try each of these values; several give every combination", true},
    {"set", "KEY=VALUE", "override a key in every run", true},
    {"seeds", "N", "run each combination with N seeds, from the scenario's (default: 1)"},
    {"jobs", "N", "CPUs to use, one or more for each run (default: all)"},
    {"out", "DIR", "where the results and the runs' folders go (default: out/NAME)"},
    {"print-commands", nullptr, "run nothing; print a shell command for each unfinished run"},
    {"collect", nullptr, "run nothing; make the table and the results from the runs' folders"},
    {"help,h", nullptr, "print this help"},
}};

std::string trimmed(std::string_view text) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
    return std::string{text.substr(0, text.find_last_not_of(" \t") + 1)};
}

/// The position of the quote that closes the TOML string at `open`, or the end.
std::size_t end_of_string(std::string_view text, std::size_t open) {
    std::size_t at = open + 1;
    while (at < text.size() && text[at] != text[open]) {
        at += text[open] == '"' && text[at] == '\\' ? 2 : 1;
    }
    return std::min(at, text.size());
}

/// At the commas that are in no list, table or string. Nothing if one of those is left open.
std::vector<std::string> split_values(std::string_view text) {
    std::vector<std::string> values;
    std::size_t start = 0;
    int depth = 0;
    for (std::size_t at = 0; at < text.size(); ++at) {
        const char letter = text[at];
        // Within a bare word, as in a file's name, a quote is only a letter.
        if ((letter == '"' || letter == '\'') && (depth > 0 || text.find_first_not_of(" \t", start) == at)) {
            at = end_of_string(text, at);
            if (at == text.size()) {
                return {};
            }
        } else if (letter == '[' || letter == '{') {
            ++depth;
        } else if (letter == ']' || letter == '}') {
            --depth;
        } else if (letter == ',' && depth == 0) {
            values.push_back(trimmed(text.substr(start, at - start)));
            start = at + 1;
        }
    }
    values.push_back(trimmed(text.substr(start)));
    return depth == 0 ? values : std::vector<std::string>{};
}

Axis parse_axis(std::string_view text, const Flags& given) {
    const std::size_t equals = text.find('=');
    Axis axis{trimmed(text.substr(0, equals))};
    if (equals == std::string_view::npos || axis.key.empty()) {
        given.refuse(fmt::format("--vary: expected KEY=A,B,C, got {}", config::quote(text)));
    }
    axis.values = split_values(text.substr(equals + 1));
    if (axis.values.empty()) {
        given.refuse(fmt::format("--vary {}: a quote or a bracket has no partner", axis.key));
    }
    std::set<std::string_view> seen;
    for (const std::string& value : axis.values) {
        if (value.empty()) {
            given.refuse(fmt::format("--vary {}: a value is empty", axis.key));
        }
        if (!seen.insert(value).second) {
            given.refuse(fmt::format("--vary {}: {} is there twice", axis.key, value));
        }
    }
    return axis;
}

void add_axes(const Flags& given, Options& options) {
    std::set<std::string> keys;
    std::size_t runs = options.seeds;
    for (const std::string& text : given.list("vary")) {
        Axis axis = parse_axis(text, given);
        if (!keys.insert(axis.key).second) {
            given.refuse(fmt::format("--vary {} is given twice; list its values in one", axis.key));
        }
        runs *= axis.values.size();
        if (runs > max_runs) {
            given.refuse(fmt::format("that makes more than {} runs, which is the most", max_runs));
        }
        if (axis.key == "seed") {
            options.listed_seeds = std::move(axis.values);
        } else {
            options.axes.push_back(std::move(axis));
        }
    }
    const auto last_part = [](const Axis& axis) { return axis.key.substr(axis.key.rfind('.') + 1); };
    for (Axis& axis : options.axes) {
        const bool is_unique = std::ranges::count(options.axes, last_part(axis), last_part) == 1;
        axis.label = is_unique ? last_part(axis) : axis.key;
    }
}

}  // namespace

Options parse_options(std::span<const std::string> arguments) {
    const Flags given{known_flags, arguments, "spindrift compare --help"};
    const std::vector<std::string>& files = given.words();

    if (given.has("help")) {
        return {Options::Action::help};
    }
    if (files.empty() || files.front().empty()) {
        given.refuse("a scenario file is required");
    }
    if (files.size() > 1) {
        given.refuse(
            fmt::format("unexpected argument {}; values are separated by commas, as in --vary KEY=A,B",
                        config::quote(files[1])));
    }
    if (given.has("collect") && given.has("print-commands")) {
        given.refuse("give --print-commands first, and --collect once those commands have run");
    }
    Options options{.scenario = files.front(), .overrides = given.list("set")};
    if (given.has("collect") || given.has("print-commands")) {
        options.action = given.has("collect") ? Options::Action::collect : Options::Action::print_commands;
    }
    options.seeds = static_cast<std::size_t>(given.number("seeds", 1, max_runs).value_or(1));
    options.jobs = static_cast<std::size_t>(given.number("jobs", 1, batch::max_jobs).value_or(usable_cpus()));
    options.out = given.text("out").value_or(("out" / options.scenario.stem()).string());
    if (options.out.empty()) {
        given.refuse("--out: expected a folder, got \"\"");
    }
    add_axes(given, options);
    if (options.seeds > 1 && !options.listed_seeds.empty()) {
        given.refuse("give either --seeds or --vary seed");
    }
    return options;
}

std::string help() {
    return "Usage: spindrift compare SCENARIO --vary KEY=A,B,C [OPTION]...\n"
           "Runs every combination and seed, and prints one table. A second call skips what is "
           "finished.\n\n" +
           Flags::describe(known_flags) +
           "\nExample:\n"
           "  spindrift compare incast.toml --vary rnic.congestion_control=dcqcn,none --seeds 3\n\n"
           "Exit status: 0 for success, 1 if a run failed or is unfinished, 2 for bad usage or input.\n";
}

}  // namespace spindrift::apps::compare
