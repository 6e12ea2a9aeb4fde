// Picks links by the names of their ends, for faults, captures and `[topology.link.*]`.
#pragma once

#include "apps/topology/topology.hpp"
#include "common/config/document.hpp"

namespace spindrift::apps {

/// In a name, `*` stands for any text, `?` for one character and `[0-3]` for one of a set.
struct LinkPattern {
    std::string from = "*";
    std::string to = "*";
    /// One of several parallel links.
    std::optional<std::uint32_t> index;
};

/// The keys `from`, `to` and `index`.
void describe(config::Section& section, LinkPattern& pattern);

/// A link, and the directions of it that lead from `from` to `to`: at least one.
struct LinkMatch {
    LinkId link = 0;
    bool a_to_b = false;
    bool b_to_a = false;
};

/// Each link at most once, by id. If there is none, `document` throws an error at `table`, such as
/// `{"fault", name}`, which suggests what was meant.
std::vector<LinkMatch> match_links(const Topology& topology, const LinkPattern& pattern,
                                   const config::Document& document, config::KeyPath table);

}  // namespace spindrift::apps
