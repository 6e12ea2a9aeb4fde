#include "apps/workload/kinds/collective/kind.hpp"

#include <fmt/core.h>

#include "apps/workload/kinds/collective/ring.hpp"
#include "apps/workload/kinds/flows/lists.hpp"

namespace spindrift::apps::workload {

namespace {

using Group = std::vector<std::uint32_t>;

/// In each lap, a member sends as many messages as there are other members.
std::vector<Group> groups_of(const CollectiveKeys& keys, const ScenarioSite& site, std::uint32_t laps,
                             Bytes longest_chunk) {
    if (keys.groups > site.hosts.size() / 2) {
        site.refuse("groups", fmt::format("a group needs two members, so {} hosts make at most {} groups",
                                          site.hosts.size(), site.hosts.size() / 2));
    }
    std::vector<Group> groups(keys.groups);
    const Group sources = site.sources();
    for (const std::uint32_t host : sources) {
        groups[site.number_of(host) % keys.groups].push_back(host);
    }
    if (sources.size() < site.hosts.size()) {
        site.warn("", "attached hosts are left out of its groups");
    }
    double messages = 0;
    for (const Group& group : groups) {
        const auto members = static_cast<std::uint32_t>(group.size());
        if (members < 2) {
            site.refuse("groups", "a group needs two members that are not attached");
        }
        if (keys.size.count < members || chunk_length(keys.size, members, 0) > longest_chunk.count) {
            site.refuse("size",
                        fmt::format("it is cut into a chunk for each of {} members, and a chunk must have "
                                    "from 1 byte to {}",
                                    members, config::spell(longest_chunk)));
        }
        messages += static_cast<double>(laps * group.size() * (group.size() - 1));
    }
    site.check_message_count(messages);
    return groups;
}

}  // namespace

void CollectiveKeys::describe(config::Section& section) {
    section.key("size", size, "The length of each member's buffer.");
    section.key("groups", groups,
                "Group g is the hosts whose number mod `groups` is g. All groups run at once, and `size` is "
                "each member's whole buffer.",
                {.min = 1});
    section.key(
        "qp_per_step", qp_per_step,
        "Each step of a ring has a new QP, with its own ECMP path and congestion state, as in a simulator "
        "whose steps are flows. An Alltoall has only one step.");
}

/// A step of a ring is one message, where a flow can be several.
void CollectiveKeys::plan_rings(ScenarioSite& site, std::uint32_t laps) const {
    for (const Group& group : groups_of(*this, site, laps, {max_message_length})) {
        const auto members = static_cast<std::uint32_t>(group.size());
        for (std::uint32_t rank = 0; rank < members; ++rank) {
            site.give(group[rank],
                      RingSettings{.predecessor = site.hosts[group[(rank + members - 1) % members]].address,
                                   .successor = site.hosts[group[(rank + 1) % members]].address,
                                   .channel = site.index() + 1,
                                   .members = members,
                                   .rank = rank,
                                   .steps = laps * (members - 1),
                                   .size = size,
                                   .qp_per_step = qp_per_step,
                                   .verify = site.workload().verify});
        }
    }
}

void AlltoallKind::plan(ScenarioSite& site) const {
    FlowLists lists{site};
    for (const Group& group : groups_of(*this, site, 1, {max_flow_length})) {
        const auto members = static_cast<std::uint32_t>(group.size());
        for (std::uint32_t rank = 0; rank < members; ++rank) {
            // Each begins with its neighbour, so that they do not all begin with the same host.
            for (std::uint32_t distance = 1; distance < members; ++distance) {
                const std::uint32_t peer = (rank + distance) % members;
                lists.add(group[rank], group[peer], chunk_length(size, members, peer));
            }
        }
    }
    lists.give();
}

}  // namespace spindrift::apps::workload
