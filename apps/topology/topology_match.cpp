#include "apps/topology/topology_match.hpp"

#include <algorithm>

#include <boost/algorithm/string/join.hpp>
#include <fmt/core.h>
#include <fnmatch.h>

#include "common/config/text.hpp"

namespace spindrift::apps {
namespace {

/// As in "host0 to host15, leaf0 to leaf3, spine0".
std::string list_tiers(const Topology& topology) {
    const auto tier = [&](NodeId node) {
        const std::string_view name = topology.nodes[node].name;
        return name.substr(0, name.find_first_of("0123456789"));
    };
    std::vector<std::string> ranges;
    for (NodeId first = 0, node = 0; node < topology.node_count(); ++node) {
        if (topology.is_twin(node)) {
            first = node + 1;
        } else if (node + 1 == topology.node_count() || tier(node + 1) != tier(node) ||
                   topology.is_twin(node + 1)) {
            ranges.push_back(topology.nodes[first].name +
                             (node == first ? "" : " to " + topology.nodes[node].name));
            first = node + 1;
        }
    }
    return boost::join(ranges, ", ");
}

std::vector<bool> match_nodes(const Topology& topology, const std::string& pattern) {
    std::vector<bool> matches(topology.node_count());
    for (NodeId node = 0; node < topology.node_count(); ++node) {
        matches[node] = fnmatch(pattern.c_str(), topology.nodes[node].name.c_str(), FNM_CASEFOLD) == 0;
    }
    return matches;
}

/// Only the letters are corrected: a number that is out of range is not a slip for another.
std::string unknown_node(const Topology& topology, std::string_view key, const std::string& pattern) {
    static constexpr std::array<std::string_view, 5> tiers{"host", "leaf", "spine", "agg", "core"};
    const std::size_t letters = std::min(pattern.find_first_of("0123456789*?["), pattern.size());
    std::string suggestion;
    if (const auto tier = config::nearest(std::string_view{pattern}.substr(0, letters), tiers)) {
        const std::string meant =
            std::string{*tier} + (letters < pattern.size() ? pattern.substr(letters) : "*");
        if (const auto matches = match_nodes(topology, meant); std::ranges::count(matches, true) > 0) {
            suggestion = fmt::format("; did you mean {}?", config::quote(meant));
        }
    }
    return fmt::format("{} = {} matches no node (there are {}){}", key, config::quote(pattern),
                       list_tiers(topology), suggestion);
}

std::string list_peers(const Topology& topology, NodeId node) {
    constexpr std::size_t most_shown = 12;
    std::vector<std::string> names;
    for (const LinkId id : topology.nodes[node].links) {
        if (topology.links[id].index == 0) {
            names.push_back(topology.nodes[topology.links[id].peer_of(node).node].name);
        }
    }
    if (names.size() > most_shown) {
        names.erase(names.begin() + most_shown / 2, names.end() - most_shown / 2);
        names.insert(names.begin() + most_shown / 2, "...");
    }
    return fmt::format("{} is linked to {}", topology.nodes[node].name, boost::join(names, ", "));
}

}  // namespace

void describe(config::Section& section, LinkPattern& pattern) {
    section.key(
        "from", pattern.from,
        "The nodes at one end. `*` stands for any text, `?` for one character, `[0-3]` for one of a set.");
    section.key("to", pattern.to, "The nodes at the other end.");
    section.key("index", pattern.index, "One of the parallel links between two nodes, from 0.",
                {.unset = "all of them"});
}

std::vector<LinkMatch> match_links(const Topology& topology, const LinkPattern& pattern,
                                   const config::Document& document, config::KeyPath table) {
    const auto nodes = [&](std::string_view key, const std::string& names) {
        std::vector<bool> matches = match_nodes(topology, names);
        if (std::ranges::count(matches, true) == 0) {
            document.error(table, unknown_node(topology, key, names));
        }
        return matches;
    };
    const std::vector<bool> from = nodes("from", pattern.from);
    const std::vector<bool> to = nodes("to", pattern.to);

    std::vector<LinkMatch> matches;
    std::optional<std::uint32_t> highest_index;
    for (LinkId id = 0; id < topology.links.size(); ++id) {
        const Link& link = topology.links[id];
        const LinkMatch match{id, from[link.a.node] && to[link.b.node], from[link.b.node] && to[link.a.node]};
        if (match.a_to_b || match.b_to_a) {
            highest_index = std::max(highest_index.value_or(0), link.index);
            if (pattern.index.value_or(link.index) == link.index) {
                matches.push_back(match);
            }
        }
    }
    if (!highest_index) {
        const auto first = static_cast<NodeId>(std::find(from.begin(), from.end(), true) - from.begin());
        document.error(table, fmt::format("no link joins {} and {}; {}", config::quote(pattern.from),
                                          config::quote(pattern.to), list_peers(topology, first)));
    }
    if (matches.empty()) {
        document.error(table, fmt::format("index = {} matches no link; the highest between these nodes is {}",
                                          *pattern.index, *highest_index));
    }
    return matches;
}

}  // namespace spindrift::apps
