// The keys of `[topology]`.
#include "apps/topology/topology_config.hpp"
#include "apps/topology/topology_file.hpp"

namespace spindrift::apps {

void describe(config::Section& section, StarShape& star) {
    section.key("hosts", star.hosts, "The hosts on the one switch.", {.min = 2, .max = Topology::max_ports});
}

void describe(config::Section& section, LeafSpineShape& shape) {
    section.key("leaves", shape.leaves, "The switches that have hosts.",
                {.min = 1, .max = Topology::max_switches});
    section.key("spines", shape.spines, "The switches that join every leaf.",
                {.min = 1, .max = Topology::max_switches});
    section.key("hosts_per_leaf", shape.hosts_per_leaf, "The hosts on each leaf.",
                {.min = 1, .max = Topology::max_ports});
}

void describe(config::Section& section, FatTreeShape& tree) {
    section.key("k", tree.k, "The pods, an even number. Each has k/2 leaves and k/2 aggregation switches.",
                {.min = 2, .max = 56});
    section.key("hosts_per_leaf", tree.hosts_per_leaf, "The hosts on each leaf.",
                {.min = 1, .max = Topology::max_ports, .unset = "k/2"});
    if (tree.k % 2 != 0) {
        section.error("k", "it must be even");
    }
}

void describe(config::Section& section, RailShape& shape) {
    section.key("servers", shape.servers,
                "GPU k of server s is host s x `gpus_per_server` + k, and has a NIC of its own.",
                {.min = 1, .max = Topology::max_ports});
    section.key("gpus_per_server", shape.gpus_per_server, "Each is on a leaf of its own: its rail.",
                {.min = 1, .max = max_gpus_per_server});
    section.key("servers_per_leaf", shape.servers_per_leaf,
                "Each run of this many servers has its own leaves.",
                {.min = 1, .max = Topology::max_ports, .unset = "all of them"});
    section.key("spines", shape.spines, "The switches that join every leaf.",
                {.min = 1, .max = Topology::max_switches});
    section.key("nvlink_rate", shape.nvlink_rate,
                "What a GPU can send to the others of its server, and receive from them.");
    section.key("nvlink_delay", shape.nvlink_delay, "From one of them to another.", {.max = max_link_delay});
}

void describe(config::Section& section, FileShape& shape) {
    section.key("file", shape.file,
                "A topology file of HPCC, ConWeave, ns3-rdma, ns3-datacenter, SimAI or htsim.",
                {.required = true});
}

void describe(config::Section& section, LinkOverride& link) {
    describe(section, link.pattern);
    section.key("rate", link.rate, "The rate of these links, in both directions.", {.unset = "unchanged"});
    section.key("delay", link.delay, "Their delay.", {.max = max_link_delay, .unset = "unchanged"});
    if (!link.rate && !link.delay) {
        section.warning("", "has no effect without `rate` or `delay`");
    }
}

void describe(config::Section& section, TopologySettings& topology) {
    section.kind("kind", topology.shape, "The fabric's shape.");
    const bool is_file = std::holds_alternative<FileShape>(topology.shape);
    const bool is_star = std::holds_alternative<StarShape>(topology.shape);

    section.when(!is_file, R"(kind = "star", "leaf-spine", "fat-tree" or "rail")", [&] {
        section.key("rate", topology.rate, "Every link's rate.");
        section.key("delay", topology.delay, "Every link's delay, one way.", {.max = max_link_delay});
    });
    section.key("host_rate", topology.host_rate, "The rate of the links to hosts.",
                {.unset = "`rate`, or the file's"});
    section.key("host_delay", topology.host_delay, "Their delay.",
                {.max = max_link_delay, .unset = "`delay`, or the file's"});
    section.when(!is_star, R"(kind = "leaf-spine", "fat-tree", "rail" or "file")", [&] {
        section.key("fabric_rate", topology.fabric_rate, "The rate of the links between switches.",
                    {.unset = "`rate`, or the file's"});
        section.key("fabric_delay", topology.fabric_delay, "Their delay.",
                    {.max = max_link_delay, .unset = "`delay`, or the file's"});
    });
    section.when(!is_star && !is_file, R"(kind = "leaf-spine", "fat-tree" or "rail")", [&] {
        section.key("parallel_links", topology.parallel_links,
                    "The links between two switches that are joined.", {.min = 1, .max = 256});
        section.key("oversubscription", topology.oversubscription,
                    "A leaf's capacity to its hosts over its capacity upward. It sets the rate of the links "
                    "between switches.",
                    {.min = 0.001, .max = 1000.0, .unset = "what the counts and rates give"});
        if (topology.oversubscription && topology.fabric_rate) {
            section.error("oversubscription", "it sets `fabric_rate`, so give only one of the two");
        }
    });
    section.key("reconvergence", topology.reconvergence,
                "From a link's going down or coming up until the routes follow.");
    section.tables("link", topology.overrides, "Links with another rate or delay. A later table wins.", 4096);
}

}  // namespace spindrift::apps
