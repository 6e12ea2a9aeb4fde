#include "apps/batch/runs.hpp"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <sstream>

#include <fmt/format.h>

#include "apps/batch/jobs.hpp"
#include "common/config/document.hpp"
#include "common/config/text.hpp"

namespace spindrift::apps::batch {
namespace {

namespace fs = std::filesystem;

std::string shell_word(std::string_view word) {
    if (word.find('\n') != std::string_view::npos) {
        throw config::Error{fmt::format("{} has a line break, so it cannot be in a command of one line",
                                        config::quote(word))};
    }
    const auto is_safe = [](char c) { return is_plain(c) || c == '/' || c == '=' || c == ','; };
    if (!word.empty() && std::ranges::all_of(word, is_safe)) {
        return std::string{word};
    }
    std::string quoted = "'";
    for (const char letter : word) {
        quoted += letter == '\'' ? std::string{R"('\'')"} : std::string{letter};
    }
    return quoted + '\'';
}

std::vector<std::string> command_of(const Variant& variant, const std::vector<std::string>& ending) {
    static const std::string program = fs::read_symlink("/proc/self/exe");
    const bool looks_like_a_flag = variant.scenario.string().starts_with('-');
    std::vector<std::string> command{program, "run",
                                     looks_like_a_flag ? "." / variant.scenario : variant.scenario};
    for (const std::string& assignment : variant.overrides) {
        command.insert(command.end(), {"--set", assignment});
    }
    command.insert(command.end(), ending.begin(), ending.end());
    return command;
}

/// Passes on what `spindrift run` says, each line once.
class Checker {
public:
    explicit Checker(std::size_t jobs) : jobs_(jobs) {}

    /// The first run of each.
    std::vector<Run> check(std::span<const Variant> variants) {
        std::vector<Run> runs(variants.size());
        std::map<std::size_t, Ending> refusals;
        const auto make = [&](std::size_t i) {
            return Job{command_of(variants[i], {"--check", "--fingerprint"})};
        };
        const auto ended = [&](std::size_t i, const Ending& ending) {
            Run& run = runs[i];
            std::istringstream output{ending.output};
            if (ending.is_success() && output >> run.seed >> run.fingerprint) {
                run.inputs.assign(std::istream_iterator<fs::path>{output}, {});
                run.inputs.push_back(variants[i].scenario);
                run.folder = fmt::format("{}seed={}", variants[i].folder_stem, run.seed);
                run.command = command_of(variants[i], {"--make-way", "--out", fs::absolute(run.folder)});
                pass_on(variants[i].shows_warnings ? ending.errors : "");
            } else {
                refusals.emplace(i, ending);
            }
            return refusals.empty();
        };
        if (run_jobs(variants.size(), jobs_, make, ended)) {
            throw std::runtime_error{"interrupted; nothing was run"};
        }
        if (!refusals.empty()) {
            const auto& [index, ending] = *refusals.begin();
            pass_on(ending.errors);
            const Variant& culprit = variants[index];
            throw config::Error{fmt::format("nothing was run: {}{}{} did not pass its check ({})",
                                            culprit.scenario.string(),
                                            culprit.overrides.empty() ? "" : " with ",
                                            fmt::join(culprit.overrides, " "), to_string(ending))};
        }
        return runs;
    }

private:
    void pass_on(const std::string& errors) {
        std::istringstream lines{errors};
        for (std::string line; std::getline(lines, line);) {
            if (said_.insert(line).second) {
                std::fputs((config::printable(line) + '\n').c_str(), stderr);
            }
        }
    }

    std::size_t jobs_;
    std::set<std::string> said_;
};

}  // namespace

bool is_plain(char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
           (letter >= '0' && letter <= '9') || letter == '.' || letter == '_' || letter == '-';
}

std::vector<Run> plan_runs(std::span<const Variant> variants, std::size_t jobs) {
    Checker checker{jobs};
    const std::vector<Run> firsts = checker.check(variants);
    std::vector<Variant> further;
    for (std::size_t i = 0; i < variants.size(); ++i) {
        for (std::size_t step = 1; step < variants[i].seeds; ++step) {
            further.emplace_back(variants[i])
                .overrides.push_back(fmt::format("seed={}", firsts[i].seed + step));
        }
    }
    const std::vector<Run> others = checker.check(further);

    std::vector<Run> runs;
    std::set<fs::path> folders;
    auto other = others.begin();
    for (std::size_t i = 0; i < variants.size(); ++i) {
        for (std::size_t step = 0; step < variants[i].seeds; ++step) {
            Run& run = runs.emplace_back(step == 0 ? firsts[i] : *other++);
            run.variant = i;
            if (!folders.insert(run.folder).second) {
                throw config::Error{
                    fmt::format("two of the runs are both {}", run.folder.filename().string())};
            }
        }
    }
    return runs;
}

std::string shell_command_of(const Run& run) {
    // A path after --set is relative to the working directory.
    std::string line = fmt::format("cd {} &&", shell_word(fs::current_path().string()));
    for (const std::string& word : run.command) {
        line += ' ' + shell_word(word);
    }
    return line;
}

}  // namespace spindrift::apps::batch
