// A scenario's `[topology]` table, and the fabric that it stands for.
#pragma once

#include "apps/topology/topology_match.hpp"

namespace spindrift::apps {

struct StarShape {
    static constexpr std::string_view kind = "star";

    std::uint32_t hosts = 2;
};

struct LeafSpineShape {
    static constexpr std::string_view kind = "leaf-spine";

    std::uint32_t leaves = 4;
    std::uint32_t spines = 4;
    std::uint32_t hosts_per_leaf = 4;
};

struct FatTreeShape {
    static constexpr std::string_view kind = "fat-tree";

    std::uint32_t k = 4;
    std::optional<std::uint32_t> hosts_per_leaf;
};

struct RailShape {
    static constexpr std::string_view kind = "rail";

    std::uint32_t servers = 4;
    std::uint32_t gpus_per_server = 8;
    std::uint32_t spines = 4;
    std::optional<std::uint32_t> servers_per_leaf;
    Rate nvlink_rate = gbps(2880);
    Duration nvlink_delay = nanoseconds(50);
};

struct FileShape {
    static constexpr std::string_view kind = "file";

    std::filesystem::path file;
};

/// A `[topology.link.NAME]` table.
struct LinkOverride {
    std::string name;
    LinkPattern pattern;
    std::optional<Rate> rate;
    std::optional<Duration> delay;
};

struct TopologySettings {
    std::variant<StarShape, LeafSpineShape, FatTreeShape, RailShape, FileShape> shape;
    Rate rate = gbps(100);
    Duration delay = microseconds(1);
    std::optional<Rate> host_rate;
    std::optional<Duration> host_delay;
    std::optional<Rate> fabric_rate;
    std::optional<Duration> fabric_delay;
    std::optional<double> oversubscription;
    std::uint32_t parallel_links = 1;
    /// From a link's going down or coming up until the routes follow.
    Duration reconvergence = microseconds(100);
    std::vector<LinkOverride> overrides;
};

void describe(config::Section& section, StarShape& star);
void describe(config::Section& section, LeafSpineShape& shape);
void describe(config::Section& section, FatTreeShape& tree);
void describe(config::Section& section, RailShape& shape);
void describe(config::Section& section, FileShape& shape);
void describe(config::Section& section, LinkOverride& link);
void describe(config::Section& section, TopologySettings& topology);

/// `settings` were read from `document`'s table `[topology]`. Throws `config::Error`.
Topology build_topology(const TopologySettings& settings, config::Document& document);

}  // namespace spindrift::apps
