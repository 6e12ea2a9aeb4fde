#include "apps/compare/plan.hpp"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <sstream>

#include <boost/crc.hpp>
#include <fmt/format.h>

#include "apps/compare/jobs.hpp"
#include "common/config/document.hpp"
#include "common/config/text.hpp"

namespace spindrift::apps::compare {
namespace {

namespace fs = std::filesystem;

bool is_plain(char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
           (letter >= '0' && letter <= '9') || letter == '.' || letter == '_' || letter == '-';
}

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

/// As in "load_balancer=ecmp,seed=1". It depends on no other run, so that adding a value moves no folder. A
/// name that had to be changed or cut gets a hash of what it stood for.
std::string folder_name(const Options& options, const Run& run) {
    constexpr std::size_t longest = 150;
    std::string exact;
    std::string name;
    const auto add = [&](std::string_view text, char separator) {
        exact.append(text).push_back(separator);
        for (const char letter : text) {
            name += is_plain(letter) && (!name.empty() || (letter != '.' && letter != '-')) ? letter : '_';
        }
        name += separator;
    };
    for (std::size_t axis = 0; axis < options.axes.size(); ++axis) {
        add(options.axes[axis].label, '=');
        add(run.values[axis], ',');
    }
    if (name != exact || name.size() > longest) {
        boost::crc_optimal<64, 0x42f0e1eba9ea3693> hash;
        hash.process_bytes(exact.data(), exact.size());
        name =
            fmt::format("{}~{:016x},", name.substr(0, std::min(name.size() - 1, longest)), hash.checksum());
    }
    return fmt::format("{}seed={}", name, run.seed);
}

std::vector<std::string> assignments(const Options& options, const std::vector<std::string>& values,
                                     const std::string& seed) {
    std::vector<std::string> all;
    all.reserve(values.size() + 1);
    for (std::size_t axis = 0; axis < values.size(); ++axis) {
        all.push_back(options.axes[axis].key + '=' + values[axis]);
    }
    if (!seed.empty()) {
        all.push_back("seed=" + seed);
    }
    return all;
}

std::vector<std::string> base_command(const Options& options, const std::vector<std::string>& varied) {
    static const std::string program = fs::read_symlink("/proc/self/exe");
    const bool looks_like_a_flag = options.scenario.string().starts_with('-');
    std::vector<std::string> command{program, "run",
                                     looks_like_a_flag ? "." / options.scenario : options.scenario};
    for (const auto* list : {&options.overrides, &varied}) {
        for (const std::string& assignment : *list) {
            command.insert(command.end(), {"--set", assignment});
        }
    }
    return command;
}

/// A run to be validated. Without a seed it has the scenario's.
struct Candidate {
    std::vector<std::string> values;
    std::string seed;
};

std::vector<Candidate> combinations(const Options& options) {
    std::vector<Candidate> all(1);
    const auto multiply = [&](const std::vector<std::string>& values, const auto& apply) {
        std::vector<Candidate> product;
        for (const Candidate& shorter : all) {
            for (const std::string& value : values) {
                apply(product.emplace_back(shorter), value);
            }
        }
        all = std::move(product);
    };
    for (const Axis& axis : options.axes) {
        multiply(axis.values, [](Candidate& run, const std::string& value) { run.values.push_back(value); });
    }
    if (!options.listed_seeds.empty()) {
        multiply(options.listed_seeds, [](Candidate& run, const std::string& seed) { run.seed = seed; });
    }
    return all;
}

/// Passes on what `spindrift run` says, each line once.
class Checker {
public:
    explicit Checker(const Options& options) : options_(options) {}

    std::vector<Run> check(const std::vector<Candidate>& candidates) {
        std::vector<Run> runs(candidates.size());
        std::map<std::size_t, Ending> refusals;
        const auto varied = [&](std::size_t i) {
            return assignments(options_, candidates[i].values, candidates[i].seed);
        };
        const auto make = [&](std::size_t i) {
            Job job{base_command(options_, varied(i))};
            job.command.insert(job.command.end(), {"--check", "--fingerprint"});
            return job;
        };
        const auto ended = [&](std::size_t i, const Ending& ending) {
            runs[i].values = candidates[i].values;
            std::istringstream output{ending.output};
            if (ending.is_success() && output >> runs[i].seed >> runs[i].fingerprint) {
                runs[i].inputs.assign(std::istream_iterator<fs::path>{output}, {});
                runs[i].folder = folder_name(options_, runs[i]);
                pass_on(ending.errors);
            } else {
                refusals.emplace(i, ending);
            }
            return refusals.empty();
        };
        if (run_jobs(candidates.size(), options_.jobs, make, ended)) {
            throw std::runtime_error{"interrupted; nothing was run"};
        }
        if (!refusals.empty()) {
            const auto& [index, ending] = *refusals.begin();
            pass_on(ending.errors);
            const std::vector<std::string> culprit = varied(index);
            throw config::Error{fmt::format("nothing was run: {}{}{} did not pass its check ({})",
                                            options_.scenario.string(), culprit.empty() ? "" : " with ",
                                            fmt::join(culprit, " "), to_string(ending))};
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

    const Options& options_;
    std::set<std::string> said_;
};

}  // namespace

std::vector<Run> plan_runs(const Options& options) {
    Checker checker{options};
    const std::vector<Run> firsts = checker.check(combinations(options));
    std::vector<Candidate> further;
    for (const Run& first : firsts) {
        for (std::size_t step = 1; step < options.seeds; ++step) {
            further.push_back({first.values, std::to_string(first.seed + step)});
        }
    }
    const std::vector<Run> others = checker.check(further);

    std::vector<Run> runs;
    for (std::size_t i = 0; i < firsts.size(); ++i) {
        runs.push_back(firsts[i]);
        std::ranges::copy(std::span{others}.subspan(i * (options.seeds - 1), options.seeds - 1),
                          std::back_inserter(runs));
    }
    std::set<std::string_view> folders;
    for (const Run& run : runs) {
        if (!folders.insert(run.folder).second) {
            throw config::Error{fmt::format("two of the runs are both {}", run.folder)};
        }
    }
    return runs;
}

std::vector<std::string> command_of(const Options& options, const Run& run) {
    std::vector<std::string> command =
        base_command(options, assignments(options, run.values, std::to_string(run.seed)));
    command.insert(command.end(), {"--make-way", "--out", fs::absolute(options.out / run.folder)});
    return command;
}

std::string shell_command_of(const Options& options, const Run& run) {
    // A path after --set is relative to the working directory.
    std::string line = fmt::format("cd {} &&", shell_word(fs::current_path().string()));
    for (const std::string& word : command_of(options, run)) {
        line += ' ' + shell_word(word);
    }
    return line;
}

}  // namespace spindrift::apps::compare
