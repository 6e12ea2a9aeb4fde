// Finds the keys that nothing read, and what their writer probably meant.
#include <algorithm>

#include <fmt/format.h>

#include "common/config/text.hpp"
#include "common/config/tree.hpp"

namespace spindrift::config {
namespace {

/// More would only bury the first ones.
constexpr std::size_t max_unknown_keys = 20;

void find_homes(const Entry& table, std::string_view name, std::vector<std::string>& homes) {
    for (const Entry& entry : table.children) {
        if (entry.name == name && !table.has_named_members) {
            homes.push_back(table.path.empty() ? "at the top, before any table" : "in [" + table.path + "]");
        }
        find_homes(entry, name, homes);
    }
}

std::string suggestion(std::string_view name, const Entry& table, const Entry& schema) {
    std::vector<std::string_view> siblings;
    for (const Entry& entry : table.children) {
        siblings.push_back(entry.name);
    }
    std::vector<std::string> hints;
    if (const auto meant = nearest(name, siblings)) {
        hints.push_back(fmt::format("did you mean {}?", quote(*meant)));
    }
    std::vector<std::string> homes;
    find_homes(schema, name, homes);
    if (!homes.empty()) {
        hints.push_back(fmt::format("{} belongs {}", quote(name), fmt::join(homes, " or ")));
    }
    if (hints.empty()) {
        return fmt::format("the keys here are {}", fmt::join(siblings, ", "));
    }
    return fmt::format("{}", fmt::join(hints, " "));
}

void visit(const Input& input, const std::string& path, const Entry& table, const Entry& schema, Walk& walk) {
    if (input.is_refused) {
        return;
    }
    for (const Input& child : input.children) {
        const std::string key = join_key(path, child.name);
        const Entry* entry = table.children.find(table.has_named_members ? any_name : child.name);
        if (child.is_read) {
            if (entry != nullptr) {
                visit(child, key, *entry, schema, walk);
            }
        } else if (!child.needs.empty()) {
            walk.warnings.push_back(diagnostic(child.where, key, "has no effect unless " + child.needs));
        } else if (walk.errors.size() < max_unknown_keys) {
            walk.errors.push_back(
                diagnostic(child.where, key, "unknown key; " + suggestion(child.name, table, schema)));
        }
    }
}

}  // namespace

void report_unread(const Input& input, const Entry& schema, Walk& walk) {
    visit(input, "", schema, schema, walk);
}

}  // namespace spindrift::config
