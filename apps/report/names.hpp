// Names that a page's data gives by number, since a curve may have the same one at every point.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace spindrift::apps::report {

class Names {
public:
    /// That of the empty name is 0.
    std::size_t number_of(const std::string& name) {
        const auto [entry, is_new] = numbers_.try_emplace(name, all_.size());
        if (is_new) {
            all_.push_back(name);
        }
        return entry->second;
    }

    const std::vector<std::string>& all() const { return all_; }

private:
    std::map<std::string, std::size_t> numbers_{{"", 0}};
    std::vector<std::string> all_{""};
};

}  // namespace spindrift::apps::report
