#include <algorithm>
#include <cstdio>

#include "apps/cli/flags.hpp"
#include "apps/cli/log.hpp"
#include "apps/cli/options.hpp"
#include "apps/cmd/ctl.hpp"
#include "apps/cmd/exec.hpp"
#include "apps/cmd/probe.hpp"
#include "apps/cmd/run.hpp"
#include "apps/compare/compare.hpp"
#include "apps/explain/explain.hpp"
#include "apps/reproduce/reproduce.hpp"

namespace spindrift::apps {
namespace {

struct Subcommand : Verb {
    int (*main)(std::span<const std::string> arguments);
};

constexpr auto commands = std::to_array<Subcommand>({
    {{"run SCENARIO", "runs a whole fabric of switches and RNICs from one file"}, run_main},
    {{"compare SCENARIO", "runs it with every combination of some values, and prints one table"},
     compare_main},
    {{"reproduce [PAPER]...", "runs the papers' experiments, and prints each claim beside our figure"},
     reproduce_main},
    {{"explain DIR", "says where the time of a slow flow went"}, explain_main},
    {{"ctl NODE COMMAND", "shows or changes a running node"}, ctl_main},
    {{"top NODE", "shows its rates and its load, refreshed"}, top_main},
    {{"exec -- PROGRAM", "runs an unmodified verbs program on an RNIC"}, exec_main},
    {{"probe DEVICE DEVICE", "tests two ports that are cabled together"}, probe_main},
});

std::string usage() {
    return "Usage: spindrift COMMAND [ARGUMENT]...\n\n" +
           describe(std::vector<Verb>(commands.begin(), commands.end())) + R"(
Examples:
  spindrift run configs/scenarios/incast.toml
  spindrift ctl tor0 ports

`spindrift COMMAND --help` has each command's options, with examples.
)";
}

int put(const std::string& text) {
    return std::fputs(text.c_str(), stdout) < 0 ? 1 : 0;
}

int dispatch(std::vector<std::string> words) {
    if (words.size() > 2 && words[0] == "--complete") {
        std::swap(words[0], words[1]);
    }
    const std::string first = words.empty() ? "" : words[0];
    if (const auto* command = std::ranges::find(commands, first, &Verb::name); command != commands.end()) {
        return command->main(std::span{words}.subspan(1));
    }
    if (first == "--complete") {
        std::string choices = "--help --version";
        for (const Subcommand& command : commands) {
            choices += ' ' + std::string{command.name()};
        }
        return put(choices + '\n');
    }
    if (first == "--help" || first == "-h" || first == "help") {
        return put(usage());
    }
    if (first == "--version") {
        return put("spindrift " + std::string{version} + '\n');
    }
    if (!first.empty()) {
        log::name_program("spindrift");
        log::error("there is no command named \"" + first + '"');
    }
    std::fputs(usage().c_str(), stderr);
    return 2;
}

}  // namespace
}  // namespace spindrift::apps

int main(int argc, char** argv) {
    return spindrift::apps::dispatch({argv + 1, argv + argc});
}
