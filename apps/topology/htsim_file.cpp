// htsim's .topo (datacenter/fat_tree_topology.cpp): a fat-tree of two or three tiers, by their radixes.
#include <map>

#include <boost/algorithm/string/case_conv.hpp>
#include <fmt/core.h>

#include "apps/topology/topology_file.hpp"

namespace spindrift::apps {
namespace {

constexpr auto header_keys = std::to_array<std::string_view>({"nodes", "tiers", "podsize"});
constexpr auto tier_keys = std::to_array<std::string_view>(
    {"downlink_speed_gbps", "downlink_latency_ns", "radix_down", "radix_up", "oversubscribed", "bundle",
     "switch_latency_ns", "queue_up", "queue_down"});

std::string key_of(const config::TextLines& lines) {
    return boost::to_lower_copy(lines.fields()[0]);
}

class Reader {
public:
    explicit Reader(config::TextLines lines) : lines_(std::move(lines)) {}

    Topology read(config::Remarks& remarks) {
        read_keys(remarks);
        const std::uint64_t hosts = count(header, "nodes");
        const std::uint64_t tiers = count(header, "tiers");
        if (hosts < 2 || hosts > Topology::max_hosts || tiers < 2 || tiers > 3) {
            lines_.error_at(
                0, fmt::format("it needs from 2 to {} Nodes, and 2 or 3 Tiers", Topology::max_hosts));
        }
        const std::uint64_t pods =
            tiers == 2 ? 1 : quotient(hosts, count(header, "podsize"), "Nodes / Podsize");
        const std::uint64_t leaves =
            quotient(hosts / pods, count(0, "radix_down"), "Podsize / Radix_Down of tier 0");
        const std::uint64_t aggs =
            quotient(count(0, "radix_up"), count(1, "bundle", 1), "Radix_Up of tier 0 / Bundle of tier 1");
        const std::uint64_t cores = tiers == 2 ? 0
                                               : quotient(count(1, "radix_up"), count(2, "bundle", 1),
                                                          "Radix_Up of tier 1 / Bundle of tier 2");
        check_radix(1, leaves);
        if (tiers == 3) {
            check_radix(2, pods);
        }
        if (pods * (leaves + aggs) + aggs * cores > Topology::max_switches ||
            hosts + pods * (leaves * count(0, "radix_up") + aggs * cores * count(2, "bundle", 1)) >
                Topology::max_links ||
            count(0, "radix_down") + count(0, "radix_up") > Topology::max_ports) {
            lines_.error_at(
                0, fmt::format("a fabric has at most {} switches and {} links, and a switch {} ports",
                               Topology::max_switches, Topology::max_links, Topology::max_ports));
        }
        build(hosts, pods, leaves, aggs, cores);
        remarks.notes.push_back(
            lines_.remark(0, fmt::format(R"(read as "htsim": {} hosts, {} switches, {} links)", hosts,
                                         topology_.switch_count(), topology_.links.size())));
        return std::move(topology_);
    }

private:
    static constexpr int header = -1;

    void read_keys(config::Remarks& remarks) {
        int tier = header;
        bool has_warned = false;
        while (lines_.next()) {
            const std::string key = key_of(lines_);
            const std::span<const std::string_view> known =
                tier == header ? std::span<const std::string_view>{header_keys} : tier_keys;
            if (key == "tier") {
                tier = static_cast<int>(lines_.integer(1, "the tier", 2));
            } else if (std::ranges::count(known, key) > 0) {
                lines_.expect_fields(2, "key value");
                values_.insert_or_assign({tier, key}, lines_);
            } else if (!values_.empty()) {
                lines_.error(fmt::format("expected \"tier\", {}, not {}", config::one_of(known),
                                         config::quote(key.substr(0, 60))));
            }
            if (key.starts_with("queue_") && !std::exchange(has_warned, true)) {
                remarks.warnings.push_back(lines_.remark(
                    lines_.line_number(), "its queue sizes have no effect; [switch] has the buffers"));
            }
        }
    }

    const config::TextLines* find(int tier, const std::string& key, bool is_needed) const {
        const auto found = values_.find({tier, key});
        if (found == values_.end() && is_needed) {
            lines_.error_at(
                0, fmt::format("{} has no {}", tier == header ? "its header" : fmt::format("tier {}", tier),
                               key));
        }
        return found != values_.end() ? &found->second : nullptr;
    }

    std::uint64_t count(int tier, const std::string& key, std::optional<std::uint64_t> usual = {}) const {
        const config::TextLines* line = find(tier, key, !usual);
        const std::uint64_t value = line != nullptr ? line->integer(1, key, 1U << 20) : *usual;
        if (value == 0) {
            line->error(key + " must be at least 1");
        }
        return value;
    }

    Duration latency(int tier, const std::string& key, bool is_needed) const {
        const config::TextLines* line = find(tier, key, is_needed);
        const Duration value = line != nullptr ? line->duration(1, key, nanoseconds(1)) : Duration{};
        if (value > max_link_delay / 2) {
            line->error(fmt::format("{} must be at most {}", key, config::spell(max_link_delay / 2)));
        }
        return value;
    }

    std::uint64_t quotient(std::uint64_t whole, std::uint64_t part, std::string_view what) const {
        if (whole % part != 0) {
            lines_.error_at(0, fmt::format("{} must be whole, and is {} / {}", what, whole, part));
        }
        return whole / part;
    }

    void check_radix(int tier, std::uint64_t switches_below) const {
        if (const std::uint64_t links = switches_below * count(tier, "bundle", 1);
            links != count(tier, "radix_down") || links > Topology::max_ports / 2) {
            find(tier, "radix_down", true)
                ->error(fmt::format("a switch of tier {} has {} links down, to {} switches; Radix_Down has "
                                    "to say so, and is at most {}",
                                    tier, links, switches_below, Topology::max_ports / 2));
        }
    }

    /// A switch has no latency of its own here, so each of its links takes half.
    Link link_below(int tier) const {
        const config::TextLines& speed = *find(tier, "downlink_speed_gbps", true);
        const double gigabits = speed.number(1, "the speed");
        if (gigabits < 1e-6 || gigabits > 1e5) {
            speed.error("the speed must be from 1Kbps to 100Tbps");
        }
        const Duration below = tier > 0 ? latency(tier - 1, "switch_latency_ns", false) : Duration{};
        return {.rate = {static_cast<std::uint64_t>(gigabits * 1e9)},
                .delay = latency(tier, "downlink_latency_ns", true) +
                         (latency(tier, "switch_latency_ns", false) + below) / 2};
    }

    void build(std::uint64_t hosts, std::uint64_t pods, std::uint64_t leaves, std::uint64_t aggs,
               std::uint64_t cores) {
        topology_.add_tier("host", hosts);
        const NodeId first_leaf = topology_.add_tier("leaf", pods * leaves);
        const NodeId first_agg = topology_.add_tier(cores == 0 ? "spine" : "agg", pods * aggs);
        const NodeId first_core = topology_.add_tier("core", aggs * cores);
        topology_.leaf_count = first_agg - first_leaf;
        std::vector<Link> links;
        const auto join = [&](Link link, std::uint64_t lower, std::uint64_t upper, std::uint64_t times) {
            link.a.node = static_cast<NodeId>(lower);
            link.b.node = static_cast<NodeId>(upper);
            links.insert(links.end(), times, link);
        };
        const std::array models{link_below(0), link_below(1), cores > 0 ? link_below(2) : Link{}};
        const std::array bundles{count(1, "bundle", 1), count(2, "bundle", 1)};
        for (NodeId host = 0; host < hosts; ++host) {
            topology_.host_numbers.push_back(host);
            join(models[0], host, first_leaf + host / (hosts / pods / leaves), 1);
        }
        for (std::uint64_t agg = 0; agg < pods * aggs; ++agg) {
            for (std::uint64_t leaf = 0; leaf < leaves; ++leaf) {
                join(models[1], first_leaf + agg / aggs * leaves + leaf, first_agg + agg, bundles[0]);
            }
            for (std::uint64_t core = 0; core < cores; ++core) {
                join(models[2], first_agg + agg, first_core + agg % aggs + aggs * core, bundles[1]);
            }
        }
        topology_.connect(std::move(links));
    }

    config::TextLines lines_;
    /// By tier and key, each at its own line.
    std::map<std::pair<int, std::string>, config::TextLines> values_;
    Topology topology_;
};

}  // namespace

bool is_htsim_topology(config::TextLines lines) {
    while (lines.next() && !lines.is_number(0)) {
        if (std::ranges::count(header_keys, key_of(lines)) > 0 && lines.is_number(1)) {
            return true;
        }
    }
    return false;
}

Topology read_htsim_topology(config::TextLines lines, config::Remarks& remarks) {
    return Reader{std::move(lines)}.read(remarks);
}

}  // namespace spindrift::apps
