#include "apps/daemon/options.hpp"

#include <algorithm>
#include <sstream>

#include <boost/program_options.hpp>
#include <fmt/core.h>

#include "common/config/document.hpp"
#include "common/config/text.hpp"

namespace spindrift::apps {
namespace {

namespace po = boost::program_options;

po::options_description flags(Command command) {
    constexpr unsigned line_length = 100;
    const auto text = [](const char* name) { return po::value<std::string>()->value_name(name); };
    po::options_description all{line_length};
    auto add = all.add_options();
    if (command == Command::daemon) {
        add("config", text("FILE"), "the node's TOML file");
    }
    add("set", po::value<std::vector<std::string>>()->value_name("KEY=VALUE"),
        "override any key, as often as needed; VALUE is TOML, or else a string");
    add("check", "validate, print the effective config, and run nothing");
    add("duration", text("T"), "stop after this long, such as 10s");
    add("out", text("DIR"), "where the results go (default: out/NAME)");
    add("clock", text("CLOCK"),
        command == Command::daemon ? "live (the default), or virtual to replay captures"
                                   : "virtual (the default), or live: on DPDK lcores, in real time");
    add("help,h", "print this help");
    if (command == Command::daemon) {
        add("version", "print the version");
    } else {
        add("fingerprint", "with --check: print only the seed, and a digest of all that decides the run");
    }
    return all;
}

[[noreturn]] void refuse(std::string_view message) {
    throw config::Error{fmt::format("{} (see --help)", config::printable(message))};
}

/// The scenario, which has no flag, comes back as "config" too.
po::variables_map parse_flags(const std::vector<std::string>& arguments, Command command) {
    const po::options_description known = flags(command);
    try {
        // An abbreviation that works today would break when a flag is added.
        const auto style = po::command_line_style::default_style & ~po::command_line_style::allow_guessing;
        const po::parsed_options parsed =
            po::command_line_parser(arguments).options(known).style(style).run();
        po::variables_map given;
        po::store(parsed, given);
        for (const std::string& word : po::collect_unrecognized(parsed.options, po::include_positional)) {
            if (command == Command::daemon ||
                !given.emplace("config", po::variable_value{word, false}).second) {
                refuse(fmt::format("unexpected argument {}; {}a key {}after --set", config::quote(word),
                                   command == Command::daemon ? "a file goes after --config, and " : "",
                                   command == Command::daemon ? "" : "goes "));
            }
        }
        return given;
    } catch (const po::unknown_option& error) {
        std::vector<std::string_view> names;
        for (const auto& flag : known.options()) {
            names.emplace_back(flag->long_name());
        }
        std::string typed = error.get_option_name();
        const auto meant = config::nearest(typed.erase(0, typed.find_first_not_of('-')), names);
        refuse(error.what() + (meant ? fmt::format("; did you mean --{}?", *meant) : ""));
    } catch (const po::error& error) {
        refuse(error.what());
    }
}

Duration parse_duration(const std::string& text) {
    try {
        return config::Format<Duration>::read({text});
    } catch (const config::BadValue& bad) {
        refuse(fmt::format("--duration: expected {}, got {}{}{}", config::Format<Duration>::expected(),
                           config::quote(text), bad.hint.empty() ? "" : "; ", bad.hint));
    }
}

}  // namespace

Options parse_options(std::span<const std::string> arguments, Command command) {
    Options options;
    const auto separator = std::ranges::find(arguments, "--");
    if (separator != arguments.end()) {
        options.eal_arguments.assign(separator + 1, arguments.end());
    }
    const po::variables_map given = parse_flags({arguments.begin(), separator}, command);
    const auto text = [&](const char* flag) {
        return given.contains(flag) ? std::optional{given[flag].as<std::string>()} : std::nullopt;
    };

    if (given.contains("help") || given.contains("version")) {
        options.action = given.contains("help") ? Options::Action::help : Options::Action::show_version;
        return options;
    }
    if (text("config").value_or("").empty()) {
        refuse(command == Command::daemon ? "--config FILE is required" : "a scenario file is required");
    }
    const std::string clock = text("clock").value_or(command == Command::daemon ? "live" : "virtual");
    if (clock != "live" && clock != "virtual") {
        refuse(fmt::format(R"(--clock: expected "live" or "virtual", got {})", config::quote(clock)));
    }
    options.clock = clock == "live" ? Clock::live : Clock::virtual_time;
    if (options.clock != Clock::live && !options.eal_arguments.empty()) {
        refuse("the virtual clock does not start DPDK, and so takes no EAL arguments");
    }
    if (text("out") == "") {
        refuse("--out: expected a folder, got \"\"");
    }
    options.action = given.contains("check") ? Options::Action::check : Options::Action::run;
    if (given.contains("fingerprint")) {
        options.action = Options::Action::fingerprint;
    }
    options.config = *text("config");
    options.out = text("out");
    if (given.contains("set")) {
        options.overrides = given["set"].as<std::vector<std::string>>();
    }
    if (const auto duration = text("duration")) {
        options.duration = parse_duration(*duration);
    }
    return options;
}

std::string describe_options(Command command) {
    std::ostringstream text;
    text << flags(command) << "  -- EAL ARGS           pass the rest to DPDK, as in -- --log-level=*:debug\n";
    return text.str();
}

}  // namespace spindrift::apps
