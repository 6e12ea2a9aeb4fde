#include "apps/topology/topology_config.hpp"

#include <cmath>

#include <fmt/core.h>

#include "apps/topology/topology_file.hpp"

namespace spindrift::apps {
namespace {

/// Makes the `Topology` of each shape. Sizes are checked before anything is allocated.
class Builder {
public:
    Builder(const TopologySettings& settings, config::Document& document)
        : settings_(settings), document_(document) {}

    Topology operator()(const StarShape& star) {
        add_racks(1, star.hosts);
        return finish();
    }

    Topology operator()(const RailShape& shape) {
        const std::uint32_t per_leaf = shape.servers_per_leaf.value_or(shape.servers);
        if (shape.servers % per_leaf != 0) {
            document_.error({"topology", "servers_per_leaf"},
                            fmt::format("it must divide the {} servers", shape.servers));
        }
        topology_.nvlink = {shape.gpus_per_server, shape.nvlink_rate, shape.nvlink_delay};
        return (*this)({shape.servers / per_leaf * shape.gpus_per_server, shape.spines, per_leaf},
                       shape.gpus_per_server);
    }

    Topology operator()(const LeafSpineShape& shape, std::uint32_t rails = 1) {
        check_size(shape.leaves, shape.hosts_per_leaf, shape.spines,
                   std::uint64_t{shape.leaves} * shape.spines);
        check_limit(std::uint64_t{shape.leaves} * settings_.parallel_links, Topology::max_ports,
                    "ports on a spine");
        plan_uplinks(shape.hosts_per_leaf, shape.spines);
        const NodeId leaves = add_racks(shape.leaves, shape.hosts_per_leaf, rails);
        const NodeId spines = topology_.add_tier("spine", shape.spines);
        for (std::uint32_t leaf = 0; leaf < shape.leaves; ++leaf) {
            join(leaves + leaf, spines, shape.spines);
        }
        return finish();
    }

    Topology operator()(const FatTreeShape& tree) {
        const std::uint32_t half = tree.k / 2;
        const std::uint32_t leaf_count = tree.k * half;
        const std::uint32_t core_count = half * half;
        const std::uint32_t hosts_per_leaf = tree.hosts_per_leaf.value_or(half);
        check_size(leaf_count, hosts_per_leaf, leaf_count + core_count, std::uint64_t{leaf_count} * tree.k);
        plan_uplinks(hosts_per_leaf, half);
        const NodeId leaves = add_racks(leaf_count, hosts_per_leaf);
        const NodeId aggs = topology_.add_tier("agg", leaf_count);
        const NodeId cores = topology_.add_tier("core", core_count);
        for (std::uint32_t i = 0; i < leaf_count; ++i) {
            join(leaves + i, aggs + i / half * half, half);
            join(aggs + i, cores + i % half * half, half);
        }
        return finish();
    }

    Topology operator()(const FileShape& shape) const {
        return read_topology(config::TextLines::from_file(shape.file, max_topology_file_size),
                             document_.remarks());
    }

private:
    void check_limit(std::uint64_t count, std::uint32_t limit, std::string_view what) const {
        if (count > limit) {
            document_.error({"topology"},
                            fmt::format("that makes {} {}; the most is {}", count, what, limit));
        }
    }

    void check_size(std::uint64_t leaves, std::uint64_t hosts_per_leaf, std::uint64_t upper_switches,
                    std::uint64_t joined_pairs) const {
        const std::uint64_t hosts = leaves * hosts_per_leaf;
        if (hosts < 2) {
            document_.error({"topology"}, "a fabric needs at least two hosts");
        }
        check_limit(hosts, Topology::max_hosts, "hosts");
        check_limit(leaves + upper_switches, Topology::max_switches, "switches");
        check_limit(hosts + joined_pairs * settings_.parallel_links, Topology::max_links, "links");
    }

    void plan_uplinks(std::uint32_t hosts_per_leaf, std::uint64_t switches_above) {
        const std::uint64_t uplinks = switches_above * settings_.parallel_links;
        check_limit(hosts_per_leaf + uplinks, Topology::max_ports, "ports on a leaf");
        if (!settings_.oversubscription) {
            return;
        }
        const double downward =
            static_cast<double>(settings_.host_rate.value_or(settings_.rate).bits_per_second) *
            hosts_per_leaf;
        const double each = downward / *settings_.oversubscription / static_cast<double>(uplinks);
        if (each < 1e3 || each > 1e14) {
            document_.error({"topology", "oversubscription"},
                            "it puts the links between switches outside 1Kbps to 100Tbps");
        }
        fabric_rate_ = Rate{static_cast<std::uint64_t>(std::llround(each))};
    }

    /// With several rails, each run of that many leaves takes its hosts in turn.
    NodeId add_racks(std::uint32_t leaves, std::uint32_t hosts_per_leaf, std::uint32_t rails = 1) {
        topology_.add_tier("host", std::uint64_t{leaves} * hosts_per_leaf);
        const NodeId first_leaf = topology_.add_tier("leaf", leaves);
        topology_.leaf_count = leaves;
        for (NodeId host = 0; host < first_leaf; ++host) {
            topology_.host_numbers.push_back(host);
            links_.push_back({{host},
                              {first_leaf + host / rails / hosts_per_leaf * rails + host % rails},
                              settings_.rate,
                              settings_.delay});
        }
        return first_leaf;
    }

    void join(NodeId lower, NodeId first_upper, std::uint32_t count) {
        for (NodeId upper = first_upper; upper < first_upper + count; ++upper) {
            links_.insert(links_.end(), settings_.parallel_links,
                          Link{{lower}, {upper}, fabric_rate_, settings_.delay});
        }
    }

    Topology finish() {
        topology_.connect(std::move(links_));
        return std::move(topology_);
    }

    const TopologySettings& settings_;
    config::Document& document_;
    Rate fabric_rate_ = settings_.rate;
    Topology topology_;
    std::vector<Link> links_;
};

}  // namespace

Topology build_topology(const TopologySettings& settings, config::Document& document) {
    Topology topology = std::visit(Builder{settings, document}, settings.shape);
    for (Link& link : topology.links) {
        const bool has_host = topology.is_host(link.a.node);
        link.rate = (has_host ? settings.host_rate : settings.fabric_rate).value_or(link.rate);
        link.delay = (has_host ? settings.host_delay : settings.fabric_delay).value_or(link.delay);
    }
    for (const LinkOverride& change : settings.overrides) {
        for (const LinkMatch& match :
             match_links(topology, change.pattern, document, {"topology", "link", change.name})) {
            Link& link = topology.links[match.link];
            link.rate = change.rate.value_or(link.rate);
            link.delay = change.delay.value_or(link.delay);
        }
    }
    return topology;
}

}  // namespace spindrift::apps
