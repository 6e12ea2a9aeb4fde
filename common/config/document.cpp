#include "common/config/document.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "common/config/read_file.hpp"
#include "common/config/text.hpp"
#include "common/config/tree.hpp"

namespace spindrift::config {
namespace {

constexpr std::size_t max_errors_shown = 20;

}  // namespace

std::string join_key(std::string_view path, std::string_view name) {
    const bool is_bare = !name.empty() && std::ranges::all_of(name, [](unsigned char letter) {
        return (letter < 0x80 && std::isalnum(letter) != 0) || letter == '_' || letter == '-';
    });
    return fmt::format("{}{}{}", path, path.empty() ? "" : ".", is_bare ? std::string{name} : quote(name));
}

std::string diagnostic(std::string_view where, std::string_view key, std::string_view message) {
    return fmt::format("{}: {}{}{}", where, key, key.empty() ? "" : ": ", message);
}

struct Document::State {
    std::string file_directory;
    std::string working_directory;
    Input root;
    Remarks remarks;

    const Input* find(KeyPath key) const {
        const Input* input = &root;
        for (const auto* part = key.begin(); part != key.end() && input != nullptr; ++part) {
            input = input->children.find(*part);
        }
        return input;
    }

    std::string remark(KeyPath key, std::string_view message) const {
        const Input* nearest_given = &root;
        std::string path;
        bool is_given = true;
        for (const std::string_view part : key) {
            const Input* child = is_given ? nearest_given->children.find(part) : nullptr;
            is_given = child != nullptr;
            nearest_given = is_given ? child : nearest_given;
            path = join_key(path, part);
        }
        return diagnostic(nearest_given->where, path, message);
    }
};

Document::Document() : state_(std::make_unique<State>()) {}
Document::Document(Document&&) noexcept = default;
Document::~Document() = default;

Document Document::from_file(const std::filesystem::path& file, std::span<const std::string> overrides) {
    const std::optional<std::string> text = read_file(file, max_file_size);
    if (!text) {
        throw Error{fmt::format("{}: a config file has at most {} MiB", printable(file.string()),
                                max_file_size.count >> 20)};
    }
    return from_text(*text, file, overrides);
}

Document Document::from_text(std::string_view text, const std::filesystem::path& file,
                             std::span<const std::string> overrides) {
    Document document;
    State& state = *document.state_;
    state.file_directory = std::filesystem::absolute(file).parent_path();
    state.working_directory = std::filesystem::current_path();
    parse_toml(text, file, state.file_directory, state.root);
    for (const std::string& assignment : overrides) {
        apply_override(assignment, state.working_directory, state.root);
    }
    return document;
}

void Document::read(const Describe& settings, const Describe& blank) {
    Walk reading{Walk::Purpose::read};
    reading.directory = state_->file_directory;
    Entry declared;
    Section root{reading, &state_->root, declared};
    settings(root);

    Walk survey{Walk::Purpose::document};
    Entry schema;
    Section schema_root{survey, nullptr, schema};
    blank(schema_root);
    report_unread(state_->root, schema, survey);

    // Unknown keys come first: a misspelt key is the usual cause of a missing one.
    std::vector<std::string> errors = std::move(survey.errors);
    errors.insert(errors.end(), reading.errors.begin(), reading.errors.end());
    if (!errors.empty()) {
        errors.resize(std::min(errors.size(), max_errors_shown));
        throw Error{fmt::format("{}", fmt::join(errors, "\n"))};
    }
    state_->remarks.warnings = std::move(survey.warnings);
    state_->remarks.warnings.insert(state_->remarks.warnings.end(), reading.warnings.begin(),
                                    reading.warnings.end());
}

void Document::error(KeyPath key, std::string_view message) const {
    throw Error{state_->remark(key, message)};
}

void Document::warning(KeyPath key, std::string_view message) {
    state_->remarks.warnings.push_back(state_->remark(key, message));
}

void Document::no_effect(KeyPath key, std::string_view reason) {
    if (const Input* given = state_->find(key); given != nullptr && given->is_changed) {
        warning(key, fmt::format("has no effect {}", reason));
    }
}

bool Document::is_set(KeyPath key) const {
    const Input* given = state_->find(key);
    return given != nullptr && !given->is_implied;
}

const std::vector<std::string>& Document::warnings() const {
    return state_->remarks.warnings;
}

Remarks& Document::remarks() {
    return state_->remarks;
}

}  // namespace spindrift::config
