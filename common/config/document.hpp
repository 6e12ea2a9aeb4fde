// A config file with its `--set` overrides: read into settings, checked, and written back.
#pragma once

#include <memory>
#include <stdexcept>

#include "common/config/section.hpp"

namespace spindrift::config {

/// Bad input. Each line of the message is `FILE:LINE: KEY: what is wrong`.
class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// A key by its parts, such as `{"port", port.name, "mtu"}`.
using KeyPath = std::initializer_list<std::string_view>;

using Describe = std::function<void(Section&)>;

/// What there is to tell about input that was accepted.
struct Remarks {
    std::vector<std::string> warnings;
    /// How each file was understood.
    std::vector<std::string> notes;
};

class Document {
public:
    static constexpr Bytes max_file_size = mebibytes(4);

    /// Each override is `KEY=VALUE`. Throws `Error` if the file cannot be read or is not TOML.
    static Document from_file(const std::filesystem::path& file, std::span<const std::string> overrides = {});
    static Document from_text(std::string_view text, const std::filesystem::path& file = "config.toml",
                              std::span<const std::string> overrides = {});

    Document(Document&&) noexcept;
    ~Document();

    /// Fills `settings` through its `describe`. Throws `Error`, also for a key that nothing described.
    template <typename Settings>
    void read(Settings& settings) {
        Settings blank{};
        read([&](Section& root) { describe(root, settings); }, [&](Section& root) { describe(root, blank); });
    }

    /// For checks after reading. They point at the key's line, or at its table's if it is absent.
    [[noreturn]] void error(KeyPath key, std::string_view message) const;
    void warning(KeyPath key, std::string_view message);

    /// Warns that the key "has no effect" followed by `reason`, if it was changed from its default.
    void no_effect(KeyPath key, std::string_view reason);

    bool is_set(KeyPath key) const;

    const std::vector<std::string>& warnings() const;
    /// For the readers of the files that it names.
    Remarks& remarks();

private:
    struct State;

    Document();
    void read(const Describe& settings, const Describe& blank);

    std::unique_ptr<State> state_;
};

std::string write_toml(const Describe& settings);
std::string write_reference(const Describe& blank);

/// Every value as TOML. Reading it gives the same settings, from any working directory.
template <typename Settings>
std::string effective_config(Settings settings) {
    return write_toml([&](Section& root) { describe(root, settings); });
}

/// Every key with its type, default and help text, as Markdown.
template <typename Settings>
std::string reference() {
    Settings blank{};
    return write_reference([&](Section& root) { describe(root, blank); });
}

}  // namespace spindrift::config
