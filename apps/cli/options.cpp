#include "apps/cli/options.hpp"

#include <algorithm>

#include <fmt/core.h>
#include <sched.h>

#include "apps/cli/flags.hpp"
#include "common/config/document.hpp"

namespace spindrift::apps {
namespace {

std::vector<Flag> flags_of(Command command) {
    std::vector<Flag> all{
        {"set", "KEY=VALUE", "override any key, as often as needed; VALUE is TOML, or else a string", true},
        {"check", nullptr, "validate, print the effective config, and run nothing"},
        {"duration", "T", "stop after this long, such as 10s"},
        {"out", "DIR", "where the results go (default: out/NAME)"},
        {"clock", "CLOCK",
         command == Command::daemon ? "live (the default), or virtual to replay captures"
                                    : "virtual (the default), or live: on DPDK lcores, in real time",
         false, "live virtual"},
        {"help,h", nullptr, "print this help"}};
    if (command == Command::daemon) {
        all.insert(all.begin(), {"config", "FILE", "the node's TOML file"});
        all.push_back({"version", nullptr, "print the version"});
    } else {
        all.push_back({"threads", "N",
                       "for the virtual clock, with the same results for any N (default: by the fabric's "
                       "size, up to one for each CPU)"});
        all.push_back({"most-threads", "N", "the default's limit, in place of the number of CPUs"});
        all.push_back({"make-way", nullptr, "rename a file that is in a result's way to NAME.changed"});
        all.push_back(
            {"fingerprint", nullptr,
             "with --check: print only the seed, a digest of all that decides the run, and its input files"});
    }
    return all;
}

/// A daemon's file has a flag, and a scenario has none.
std::string file_of(const Flags& given, Command command) {
    const bool is_daemon = command == Command::daemon;
    if (const std::size_t allowed = is_daemon ? 0 : 1; given.words().size() > allowed) {
        given.refuse(fmt::format("unexpected argument {}; {} after --set",
                                 config::quote(given.words()[allowed]),
                                 is_daemon ? "a file goes after --config, and a key" : "a key goes"));
    }
    return given.words().empty() ? given.text("config").value_or("") : given.words().front();
}

}  // namespace

std::size_t usable_cpus() {
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
}

Options parse_options(std::span<const std::string> arguments, Command command) {
    Options options;
    const auto separator = std::ranges::find(arguments, "--");
    if (separator != arguments.end()) {
        options.eal_arguments.assign(separator + 1, arguments.end());
    }
    const Flags given{flags_of(command), {arguments.begin(), separator}, "--help"};
    options.config = file_of(given, command);
    if (given.has("help") || given.has("version")) {
        options.action = given.has("help") ? Options::Action::help : Options::Action::show_version;
        return options;
    }
    if (options.config.empty()) {
        given.refuse(command == Command::daemon ? "--config FILE is required"
                                                : "a scenario file is required");
    }
    const std::string clock = given.text("clock").value_or(command == Command::daemon ? "live" : "virtual");
    if (clock != "live" && clock != "virtual") {
        given.refuse(fmt::format(R"(--clock: expected "live" or "virtual", got {})", config::quote(clock)));
    }
    options.clock = clock == "live" ? Clock::live : Clock::virtual_time;
    if (options.clock != Clock::live && !options.eal_arguments.empty()) {
        given.refuse("the virtual clock does not start DPDK, and so takes no EAL arguments");
    }
    options.threads = given.number("threads", 1, max_threads);
    options.most_threads =
        given.number("most-threads", 1, max_threads).value_or(std::min(usable_cpus(), max_threads));
    if (options.threads && options.clock == Clock::live) {
        given.refuse("--threads is for the virtual clock; the live one runs on dpdk.lcores");
    }
    if (given.text("out") == "") {
        given.refuse("--out: expected a folder, got \"\"");
    }
    options.action = given.has("check") ? Options::Action::check : Options::Action::run;
    if (given.has("fingerprint")) {
        options.action = Options::Action::fingerprint;
    }
    options.out = given.text("out");
    options.makes_way = given.has("make-way");
    options.overrides = given.list("set");
    options.duration = given.duration("duration");
    return options;
}

std::string describe_options(Command command) {
    return Flags::describe(flags_of(command)) +
           "  -- EAL ARGS           pass the rest to DPDK, as in -- --log-level=*:debug\n";
}

}  // namespace spindrift::apps
