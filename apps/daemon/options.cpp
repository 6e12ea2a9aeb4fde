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

po::options_description flags() {
    constexpr unsigned line_length = 100;
    const auto text = [](const char* name) { return po::value<std::string>()->value_name(name); };
    po::options_description all{line_length};
    auto add = all.add_options();
    add("config", text("FILE"), "the node's TOML file");
    add("set", po::value<std::vector<std::string>>()->value_name("KEY=VALUE"),
        "override any key, as often as needed; VALUE is TOML, or else a string");
    add("check", "validate, print the effective config, and run nothing");
    add("duration", text("T"), "stop after this long, such as 10s");
    add("out", text("DIR"), "where summary.json and config.toml go (default: out/NAME)");
    add("clock", text("live"), "the clock that drives the node");
    add("help,h", "print this help");
    add("version", "print the version");
    return all;
}

[[noreturn]] void refuse(std::string_view message) {
    throw config::Error{fmt::format("{} (see --help)", config::printable(message))};
}

po::variables_map parse_flags(const std::vector<std::string>& arguments) {
    const po::options_description known = flags();
    try {
        // An abbreviation that works today would break when a flag is added.
        const auto style = po::command_line_style::default_style & ~po::command_line_style::allow_guessing;
        const po::parsed_options parsed =
            po::command_line_parser(arguments).options(known).style(style).run();
        for (const std::string& stray : po::collect_unrecognized(parsed.options, po::include_positional)) {
            refuse(fmt::format("unexpected argument {}; a file goes after --config, and a key after --set",
                               config::quote(stray)));
        }
        po::variables_map given;
        po::store(parsed, given);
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

Options parse_options(std::span<const std::string> arguments) {
    Options options;
    const auto separator = std::ranges::find(arguments, "--");
    if (separator != arguments.end()) {
        options.eal_arguments.assign(separator + 1, arguments.end());
    }
    const po::variables_map given = parse_flags({arguments.begin(), separator});
    const auto text = [&](const char* flag) {
        return given.contains(flag) ? std::optional{given[flag].as<std::string>()} : std::nullopt;
    };

    if (given.contains("help") || given.contains("version")) {
        options.action = given.contains("help") ? Options::Action::help : Options::Action::show_version;
        return options;
    }
    if (text("config").value_or("").empty()) {
        refuse("--config FILE is required");
    }
    if (text("clock").value_or("live") != "live") {
        refuse(fmt::format("--clock: expected \"live\", got {}", config::quote(*text("clock"))));
    }
    if (text("out") == "") {
        refuse("--out: expected a folder, got \"\"");
    }
    options.action = given.contains("check") ? Options::Action::check : Options::Action::run;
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

std::string describe_options() {
    std::ostringstream text;
    text << flags() << "  -- EAL ARGS           pass the rest to DPDK, as in -- --log-level=*:debug\n";
    return text.str();
}

}  // namespace spindrift::apps
