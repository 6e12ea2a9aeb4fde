// `kind = "permutation"`: each host sends one flow, and receives one.
#pragma once

#include <numeric>

#include "apps/workload/kinds/flows/lists.hpp"

namespace spindrift::apps::workload {

struct PermutationKind {
    static constexpr std::string_view name = "permutation";

    Bytes size = kibibytes(64);

    void describe(config::Section& section) { describe_flow_size(section, size); }

    /// Shuffles until no host is its own partner, which takes three tries on average.
    void plan(ScenarioSite& site) const {
        std::vector<std::uint32_t> identity(site.hosts.size());
        std::iota(identity.begin(), identity.end(), 0);
        std::vector<std::uint32_t> partners = identity;
        Random random{site.seed()};
        while (!std::ranges::equal(partners, identity, std::not_equal_to{})) {
            for (std::size_t rest = partners.size(); rest > 1; --rest) {
                std::swap(partners[rest - 1], partners[random.below(rest)]);
            }
        }
        FlowLists lists{site};
        for (const std::uint32_t host : site.sources()) {
            lists.add(host, partners[host], size.count);
        }
        lists.give();
    }
};

}  // namespace spindrift::apps::workload
