// The two trees behind a `Section`: what the user wrote, and what the `describe` functions declared.
#pragma once

#include <list>
#include <map>
#include <optional>
#include <vector>

#include "common/config/value.hpp"

namespace spindrift::config {

/// Children by name, in the order they were added. Their addresses are stable.
template <typename Node>
class Children {
public:
    Node* find(std::string_view name) const {
        const auto found = by_name_.find(name);
        return found == by_name_.end() ? nullptr : found->second;
    }

    Node& find_or_add(std::string_view name) {
        if (Node* node = find(name)) {
            return *node;
        }
        Node& node = nodes_.emplace_back();
        node.name = name;
        by_name_.emplace(name, &node);
        return node;
    }

    /// False if there is none.
    bool erase(std::string_view name) {
        by_name_.erase(std::string{name});
        return nodes_.remove_if([&](const Node& node) { return node.name == name; }) > 0;
    }

    std::size_t size() const { return nodes_.size(); }
    auto begin() const { return nodes_.begin(); }
    auto end() const { return nodes_.end(); }

private:
    std::list<Node> nodes_;
    std::map<std::string, Node*, std::less<>> by_name_;
};

/// A key or a table of the user's.
struct Input {
    /// `other` is what no setting takes, such as a date. The children of `tables` and `lists`
    /// are named by their index.
    enum class Form : std::uint8_t { table, scalar, list, lists, tables, other };

    std::string name;
    std::string where;  ///< `FILE:LINE`, or the `--set` flag.
    Form form = Form::table;
    std::vector<Value> values;
    std::string shown = "a table";        ///< For "got ..." in a message.
    std::optional<std::string> verbatim;  ///< The text after `--set KEY=`, for a key that wants a string.
    Children<Input> children;

    bool is_implied = false;  ///< A table that was described but not given.
    bool is_read = false;
    bool is_changed = false;  ///< From the default.
    bool is_refused = false;
    std::string needs;  ///< The condition under which it would have been read.
};

/// A declared key or table.
struct Entry {
    std::string name;
    std::string path;  ///< Dotted, and quoted where TOML needs it.
    std::string help;
    std::string condition;
    bool is_table = false;
    bool has_named_members = false;
    bool is_table_list = false;  ///< Its members are named by their index.
    Children<Entry> children;

    std::string expected;
    std::string unset;
    bool required = false;
    std::string value;  ///< As TOML. Empty if there is none.
};

/// One pass over the `describe` functions.
struct Walk {
    enum class Purpose : std::uint8_t { read, write, document };

    Purpose purpose;
    std::vector<std::string> errors;
    std::vector<std::string> warnings;
    /// Of the file that is being read.
    std::optional<std::filesystem::path> directory;
};

/// The name of the one member that a set of named tables has in the reference.
inline constexpr std::string_view any_name = "NAME";

/// The dotted path of `name` within the table at `path`.
std::string join_key(std::string_view path, std::string_view name);

/// `WHERE: KEY: MESSAGE`.
std::string diagnostic(std::string_view where, std::string_view key, std::string_view message);

/// Adds a TOML text's keys to `root`. Throws `Error`. `directory` must outlive the tree.
void parse_toml(std::string_view text, const std::string& file, std::string_view directory, Input& root);
void apply_override(std::string_view assignment, std::string_view directory, Input& root);

/// An error for each key in `input` that was not read, with a suggestion from `schema`. A key that only
/// lacks its condition gets a warning instead.
void report_unread(const Input& input, const Entry& schema, Walk& walk);

}  // namespace spindrift::config
