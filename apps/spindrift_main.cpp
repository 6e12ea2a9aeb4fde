#include <cstdio>
#include <vector>

#include "apps/compare/compare.hpp"
#include "apps/ctl/client.hpp"
#include "apps/daemon/log.hpp"
#include "apps/daemon/options.hpp"
#include "apps/exec/exec.hpp"
#include "apps/fabric/run_command.hpp"

namespace {

constexpr const char* usage = R"(Usage: spindrift COMMAND [ARGUMENT]...

  run SCENARIO       runs a whole fabric of switches and RNICs from one file
  compare SCENARIO   runs it with every combination of some values, and prints one table
  ctl NODE COMMAND   shows or changes a running node
  top NODE           shows its rates and its load, refreshed
  exec -- PROGRAM    runs an unmodified verbs program on an RNIC

Examples:
  spindrift run configs/scenarios/incast.toml
  spindrift ctl tor0 ports

`spindrift COMMAND --help` has each command's options, with examples.
)";

}  // namespace

int main(int argc, char** argv) {
    using namespace spindrift::apps;
    const std::string command = argc > 1 ? argv[1] : "";
    const std::vector<std::string> arguments(argv + std::min(argc, 2), argv + argc);
    if (command == "run") {
        return run_main(arguments);
    }
    if (command == "compare") {
        return compare_main(arguments);
    }
    if (command == "ctl") {
        return ctl_main(arguments);
    }
    if (command == "top") {
        return top_main(arguments);
    }
    if (command == "exec") {
        return exec_main(arguments);
    }
    if (command == "--help" || command == "-h" || command == "help") {
        return std::fputs(usage, stdout) < 0 ? 1 : 0;
    }
    if (command == "--version") {
        return std::puts(("spindrift " + std::string{version}).c_str()) < 0 ? 1 : 0;
    }
    if (!command.empty()) {
        log::name_program("spindrift");
        log::error("there is no command named \"" + command + '"');
    }
    std::fputs(usage, stderr);
    return 2;
}
