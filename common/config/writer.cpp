// Writes declared keys out, as the effective config and as the reference.
#include <algorithm>

#include <fmt/core.h>

#include "common/config/document.hpp"
#include "common/config/tree.hpp"

namespace spindrift::config {
namespace {

Entry declare(Walk::Purpose purpose, const Describe& describe) {
    Walk walk{purpose};
    Entry root;
    Section section{walk, nullptr, root};
    describe(section);
    return root;
}

bool has_keys(const Entry& table) {
    return !std::ranges::all_of(table.children, &Entry::is_table);
}

std::string inline_tables(const Entry& list) {
    std::string text = "[\n";
    for (const Entry& element : list.children) {
        std::string keys;
        for (const Entry& key : element.children) {
            if (!key.value.empty()) {
                keys += fmt::format("{}{} = {}", keys.empty() ? "" : ", ", key.name, key.value);
            }
        }
        text += fmt::format("  {{ {} }},\n", keys);
    }
    return text + ']';
}

void append_toml(const Entry& table, bool is_member, std::string& text) {
    if (!table.path.empty() && (is_member || has_keys(table))) {
        text += fmt::format("\n[{}]\n", table.path);
    }
    for (const Entry& entry : table.children) {
        if (entry.is_table_list) {
            text += fmt::format("{} = {}\n", entry.name, inline_tables(entry));
        } else if (!entry.value.empty()) {
            text += fmt::format("{} = {}\n", entry.name, entry.value);
        } else if (!entry.is_table) {
            text += fmt::format("# {}: {}\n", entry.name, entry.unset.empty() ? "not set" : entry.unset);
        }
    }
    for (const Entry& entry : table.children) {
        if (entry.is_table) {
            append_toml(entry, table.has_named_members, text);
        }
    }
}

std::string cell(std::string_view text) {
    std::string escaped;
    for (const char letter : text) {
        escaped += letter == '|' ? "\\|" : std::string{letter};
    }
    return escaped;
}

std::string default_of(const Entry& key) {
    if (key.required) {
        return "required";
    }
    if (!key.unset.empty()) {
        return key.unset;
    }
    return key.value.empty() ? "none" : '`' + key.value + '`';
}

void append_reference(const Entry& table, std::string_view help, std::string& text) {
    if (has_keys(table)) {
        text += table.path.empty() ? "### Top level\n\n" : fmt::format("### `[{}]`\n\n", table.path);
        text += help.empty() ? "" : fmt::format("{}\n\n", help);
        text += "| Key | Value | Default | Meaning |\n|---|---|---|---|\n";
        for (const Entry& key : table.children) {
            if (!key.is_table) {
                // The examples of each type stand once, with the value formats.
                const bool is_bounded = key.expected.find(", at ") != std::string::npos;
                const std::string type = key.expected.substr(0, key.expected.find(" such as")) +
                                         (is_bounded && key.expected.find(" such as") != std::string::npos
                                              ? key.expected.substr(key.expected.find(", at "))
                                              : "");
                text += fmt::format("| `{}` | {} | {} | {}{} |\n", key.name, cell(type),
                                    cell(default_of(key)), cell(key.help),
                                    key.condition.empty() ? "" : cell(" Only with `" + key.condition + "`."));
            }
        }
        text += '\n';
    }
    for (const Entry& entry : table.children) {
        if (entry.is_table_list) {
            append_reference(*entry.children.begin(), {}, text);
        } else if (entry.is_table) {
            append_reference(entry, table.has_named_members ? table.help : entry.help, text);
        }
    }
}

}  // namespace

std::string write_toml(const Describe& settings) {
    std::string text;
    append_toml(declare(Walk::Purpose::write, settings), false, text);
    return text;
}

std::string write_reference(const Describe& blank) {
    std::string text;
    append_reference(declare(Walk::Purpose::document, blank), {}, text);
    return text;
}

}  // namespace spindrift::config
