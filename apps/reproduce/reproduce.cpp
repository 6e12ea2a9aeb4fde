#include "apps/reproduce/reproduce.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "apps/cli/command.hpp"
#include "apps/cli/flags.hpp"
#include "apps/cli/options.hpp"
#include "apps/output/output_folder.hpp"
#include "apps/reproduce/report.hpp"
#include "common/config/document.hpp"
#include "common/config/text.hpp"

namespace spindrift::apps::reproduce {
namespace {

namespace fs = std::filesystem;

constexpr std::array<Flag, 5> known_flags{{
    {"full", nullptr, "run at the papers' sizes, which takes hours of CPU time"},
    {"set", "KEY=VALUE", "override a key in every run", true},
    {"jobs", "N", "CPUs to use, one or more for each run (default: all)"},
    {"out", "DIR", "where the results and the runs' folders go (default: out/reproduce)"},
    {"help,h", nullptr, "print this help"},
}};

/// Those that are installed with the program, or those of the checkout that it was built in.
std::vector<fs::path> shipped_papers() {
    const fs::path own = fs::read_symlink("/proc/self/exe").parent_path();
    std::vector<fs::path> files;
    for (const char* folder : {SPINDRIFT_DATA_FROM_PROGRAMS, "../.."}) {
        std::error_code absent;
        for (const fs::path& file : fs::directory_iterator{own / folder / "configs/papers", absent}) {
            if (file.extension() == ".toml") {
                files.push_back(file.lexically_normal());
            }
        }
        if (!files.empty()) {
            break;
        }
    }
    std::ranges::sort(files);
    return files;
}

Texts names_of(const std::vector<fs::path>& files) {
    Texts names(files.size());
    std::ranges::transform(files, names.begin(), &fs::path::stem);
    return names;
}

std::string help() {
    return "Usage: spindrift reproduce [PAPER]... [OPTION]...\n"
           "Runs the papers' experiments, and prints each claim beside our figure. A second call skips what "
           "is finished.\n"
           "PAPER is themis, gemma, cepheus, fasr, palos, together, hpcc, reps, transports or a file of your "
           "own.\n"
           "The default is all that are shipped, scaled down to a few minutes on two cores.\n\n" +
           Flags::describe(known_flags) +
           "\nExamples:\n"
           "  spindrift reproduce\n"
           "  spindrift reproduce themis --full\n\n"
           "Exit status: 0 whatever the verdicts, 1 if a run failed or is unfinished, 2 for bad usage or "
           "input.\n";
}

std::vector<fs::path> files_of(const Flags& given) {
    std::vector<fs::path> shipped = shipped_papers();
    if (given.words().empty() && !shipped.empty()) {
        return shipped;
    }
    std::vector<fs::path> files;
    for (const fs::path word : given.words()) {
        const auto named = std::ranges::find_if(shipped, [&](const fs::path& file) {
            return config::equal_ignoring_case(file.stem().string(), word.string());
        });
        if (named == shipped.end() && !word.has_extension() && !word.has_parent_path()) {
            given.refuse(fmt::format("there is no paper named {}; expected {} or the path of a file",
                                     config::quote(word.string()), fmt::join(names_of(shipped), ", ")));
        }
        const fs::path& file = named == shipped.end() ? word : *named;
        if (std::ranges::count(files, file.stem(), &fs::path::stem) > 0) {
            given.refuse(
                fmt::format("two of the papers are both named {}", config::quote(file.stem().string())));
        }
        files.push_back(file);
    }
    if (files.empty()) {
        given.refuse("no configs/papers is installed with this program; give the path of a paper's file");
    }
    return files;
}

bool perform(const Flags& given) {
    if (given.has("help")) {
        return print(help());
    }
    const Setup setup{
        given.has("full"), given.list("set"), given.text("out").value_or("out/reproduce"),
        static_cast<std::size_t>(given.number("jobs", 1, batch::max_jobs).value_or(usable_cpus()))};
    if (setup.out.empty()) {
        given.refuse("--out: expected a folder, got \"\"");
    }
    std::vector<fs::path> inputs = files_of(given);
    std::vector<Paper> papers(inputs.size());
    std::ranges::transform(inputs, papers.begin(), read_paper);
    log::info(fmt::format("checking the {} experiments of {}", setup.is_full ? "full" : "scaled-down",
                          fmt::join(names_of(inputs), ", ")));
    Experiments experiments{papers, setup};
    std::ranges::copy(experiments.batch().inputs(), std::back_inserter(inputs));
    OutputFolder folder{setup.out,
                        {.results = {"reproduce.csv", "report.html", "results.md"}, .inputs = inputs}};
    experiments.batch().run_unfinished();

    std::vector<Findings> findings(papers.size());
    std::ranges::transform(papers, findings.begin(), [&](const Paper& paper) {
        return findings_of(paper, experiments, setup.is_full);
    });
    // The table comes first, so that a full disk does not lose the result altogether.
    const bool is_printed = print(to_text(findings, setup));
    const bool has_succeeded = experiments.batch().has_succeeded();
    folder.write({{{"reproduce.csv", to_csv(findings)},
                   {"report.html", to_page(findings, setup)},
                   {"results.md", to_markdown(findings, setup)}}});
    log::info(fmt::format("the plots are in {}, and their tables in results.md",
                          (folder.path() / "report.html").string()));
    return is_printed && has_succeeded && std::ranges::all_of(findings, &Findings::is_whole);
}

}  // namespace
}  // namespace spindrift::apps::reproduce

namespace spindrift::apps {

int reproduce_main(std::span<const std::string> arguments) {
    ignore_write_signals();
    return run_command("spindrift reproduce", [&] {
        return status_of(
            reproduce::perform({reproduce::known_flags, arguments, "spindrift reproduce --help"}));
    });
}

}  // namespace spindrift::apps
