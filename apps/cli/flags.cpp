#include "apps/cli/flags.hpp"

#include <charconv>
#include <sstream>

#include <boost/program_options.hpp>
#include <fmt/core.h>

#include "common/config/document.hpp"
#include "common/config/text.hpp"

namespace spindrift::apps {
namespace {

namespace po = boost::program_options;

po::options_description description_of(std::span<const Flag> known) {
    constexpr unsigned line_length = 100;
    po::options_description all{line_length};
    for (const Flag& flag : known) {
        if (flag.value == nullptr) {
            all.add_options()(flag.name, flag.help);
        } else if (flag.repeats) {
            all.add_options()(flag.name, po::value<std::vector<std::string>>()->value_name(flag.value),
                              flag.help);
        } else {
            all.add_options()(flag.name, po::value<std::string>()->value_name(flag.value), flag.help);
        }
    }
    return all;
}

std::string choices_after(std::span<const std::string> words, std::span<const Flag> known,
                          std::span<const Verb> verbs) {
    std::string choices;
    for (const Flag& flag : known) {
        const std::string_view names = flag.name;
        const std::string name = fmt::format("--{}", names.substr(0, names.find(',')));
        if (flag.value != nullptr && words.size() > 1 && words[words.size() - 2] == name) {
            return flag.choices;
        }
        choices += words.back().starts_with('-') ? name + ' ' : "";
    }
    for (const Verb& verb : verbs.first(words.size() == 2 && choices.empty() ? verbs.size() : 0)) {
        choices += fmt::format("{} ", verb.name());
    }
    return choices;
}

}  // namespace

std::string describe(std::span<const Verb> verbs) {
    const std::size_t width =
        std::ranges::max(verbs, {}, [](const Verb& verb) { return verb.usage.size(); }).usage.size();
    std::string text;
    for (const Verb& verb : verbs) {
        text += fmt::format("  {:{}}   {}\n", verb.usage, width, verb.help);
    }
    return text;
}

Flags::Flags(std::span<const Flag> known, std::span<const std::string> arguments, std::string help_command,
             std::span<const Verb> verbs)
    : help_command_(std::move(help_command)) {
    if (arguments.size() > 1 && arguments.front() == "--complete") {
        throw WordChoices{choices_after(arguments.subspan(1), known, verbs)};
    }
    const po::options_description description = description_of(known);
    try {
        // An abbreviation that works today would break when a flag is added.
        const auto style = po::command_line_style::default_style & ~po::command_line_style::allow_guessing;
        const po::parsed_options parsed =
            po::command_line_parser(std::vector(arguments.begin(), arguments.end()))
                .options(description)
                .style(style)
                .run();
        // This refuses a flag that is given twice.
        po::variables_map stored;
        po::store(parsed, stored);
        for (const po::option& option : parsed.options) {
            std::vector<std::string>& values = option.position_key >= 0 ? words_ : values_[option.string_key];
            values.insert(values.end(), option.value.begin(), option.value.end());
        }
    } catch (const po::unknown_option& error) {
        std::vector<std::string_view> names;
        for (const auto& flag : description.options()) {
            names.emplace_back(flag->long_name());
        }
        std::string typed = error.get_option_name();
        const auto meant = config::nearest(typed.erase(0, typed.find_first_not_of('-')), names);
        refuse(error.what() + (meant ? fmt::format("; did you mean --{}?", *meant) : ""));
    } catch (const po::error& error) {
        refuse(error.what());
    }
}

std::string Flags::describe(std::span<const Flag> known) {
    std::ostringstream text;
    text << description_of(known);
    return text.str();
}

std::vector<std::string> Flags::list(const std::string& name) const {
    return has(name) ? values_.at(name) : std::vector<std::string>{};
}

std::optional<std::string> Flags::text(const std::string& name) const {
    const std::vector<std::string> values = list(name);
    return values.empty() ? std::nullopt : std::optional{values.front()};
}

std::optional<std::int64_t> Flags::number(const std::string& name, std::int64_t min, std::int64_t max) const {
    const std::optional<std::string> given = text(name);
    if (!given) {
        return std::nullopt;
    }
    std::int64_t value = 0;
    const char* const end = given->data() + given->size();
    const auto [rest, error] = std::from_chars(given->data(), end, value);
    if (error != std::errc{} || rest != end || value < min || value > max) {
        refuse(fmt::format("--{}: expected a number from {} to {}, got {}", name, min, max,
                           config::quote(*given)));
    }
    return value;
}

std::optional<Duration> Flags::duration(const std::string& name) const {
    const std::optional<std::string> given = text(name);
    try {
        return given ? std::optional{config::Format<Duration>::read({*given})} : std::nullopt;
    } catch (const config::BadValue& bad) {
        refuse(fmt::format("--{}: expected {}, got {}{}{}", name, config::Format<Duration>::expected(),
                           config::quote(*given), bad.hint.empty() ? "" : "; ", bad.hint));
    }
}

void Flags::refuse(std::string_view message) const {
    throw config::Error{fmt::format("{} (see {})", config::printable(message), help_command_)};
}

}  // namespace spindrift::apps
