#include "apps/control/config_changes.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <sstream>

namespace spindrift::apps {
namespace {

/// A table's path, and a key in it.
using Key = std::pair<std::string, std::string>;

/// The writer puts each header and each key on a line of its own. Only a list of tables goes on, indented.
std::map<Key, std::string> values_of(const std::string& config) {
    std::map<Key, std::string> values;
    std::istringstream lines{config};
    Key key;
    for (std::string line; std::getline(lines, line);) {
        if (line.starts_with('[')) {
            key.first = line.substr(1, line.size() - 2);
        } else if (line.starts_with(' ') || line.starts_with(']')) {
            values[key] += line;
        } else if (!line.empty() && !line.starts_with('#')) {
            key.second = line.substr(0, line.find(' '));
            values[key] = line;
        }
    }
    return values;
}

bool is_live(const Key& key) {
    const auto& [table, name] = key;
    const auto is_under = [&](std::string_view kind) { return key.first.starts_with(kind); };
    return is_under("route.") || is_under("fault.") || is_under("capture.") || is_under("tenant.") ||
           (is_under("workload.") && (name == "weight" || name == "latency_sensitive")) ||
           table == "switch.ecn" || (table == "switch.pfc" && name == "alpha") || table == "log";
}

}  // namespace

ConfigChanges::ConfigChanges(const std::string& from, const std::string& to) {
    std::vector<std::pair<Key, std::string>> unmatched;
    std::ranges::set_symmetric_difference(values_of(from), values_of(to), std::back_inserter(unmatched));
    std::set<Key> keys;
    for (const auto& [key, value] : unmatched) {
        keys.insert(key);
    }
    for (const Key& key : keys) {
        (is_live(key) ? live : needing_restart)
            .push_back(key.first + (key.first.empty() ? "" : ".") + key.second);
    }
}

}  // namespace spindrift::apps
