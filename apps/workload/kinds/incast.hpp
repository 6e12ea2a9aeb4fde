// `kind = "incast"`: many hosts send one flow each to one, all at once. It may recur.
#pragma once

#include "apps/workload/kind.hpp"

namespace spindrift::apps::workload {

struct IncastKind {
    static constexpr std::string_view name = "incast";

    std::vector<std::uint32_t> from;
    std::optional<std::uint32_t> to;
    Bytes size = kibibytes(64);
    std::uint32_t count = 1;
    Duration interval = milliseconds(1);
    std::vector<std::uint32_t> fan_in;

    void describe(config::Section& section);
    void plan(ScenarioSite& site) const;
};

}  // namespace spindrift::apps::workload
