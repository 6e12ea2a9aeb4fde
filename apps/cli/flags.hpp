// Command-line flags. This keeps Boost.Program_options out of every other file.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/core/time.hpp"

namespace spindrift::apps {

struct Flag {
    /// Without its dashes; a letter may follow a comma.
    const char* name;
    /// What its value is called in the help; null if it takes none.
    const char* value;
    const char* help;
    bool repeats = false;
    /// The only values that it takes, between spaces.
    const char* choices = "";
};

/// A command within a command, as the help lists it.
struct Verb {
    std::string_view usage;
    std::string_view help;

    std::string_view name() const { return usage.substr(0, usage.find(' ')); }
};

std::string describe(std::span<const Verb> verbs);

/// Thrown in place of parsing `--complete WORD...`, with which a shell asks what the last word could become.
struct WordChoices {
    /// Between spaces. None leaves the shell to offer files.
    std::string choices;
};

/// Whatever it refuses, it refuses with a `config::Error` that points to `help_command`.
class Flags {
public:
    /// `verbs` are those that can follow its first word.
    Flags(std::span<const Flag> known, std::span<const std::string> arguments, std::string help_command,
          std::span<const Verb> verbs = {});

    /// A line or two for each.
    static std::string describe(std::span<const Flag> known);

    bool has(const std::string& name) const { return values_.contains(name); }
    std::optional<std::string> text(const std::string& name) const;
    std::vector<std::string> list(const std::string& name) const;
    std::optional<std::int64_t> number(const std::string& name, std::int64_t min, std::int64_t max) const;
    std::optional<Duration> duration(const std::string& name) const;
    /// The arguments that belong to no flag.
    const std::vector<std::string>& words() const { return words_; }

    [[noreturn]] void refuse(std::string_view message) const;

private:
    std::string help_command_;
    std::map<std::string, std::vector<std::string>> values_;
    std::vector<std::string> words_;
};

}  // namespace spindrift::apps
