#include "apps/workload/kinds/poisson/kind.hpp"

#include "apps/input/dialects.hpp"
#include "apps/input/size_units.hpp"
#include "apps/workload/kinds/poisson/arrivals.hpp"
#include "apps/workload/kinds/poisson/cdf_file.hpp"

namespace spindrift::apps::workload {

namespace {

/// What all hosts have in common: everything but the rate and the seed.
PoissonSettings load(const PoissonKeys& keys, std::vector<wire::IpAddress> peers, Site& site) {
    site.reads(keys.cdf);
    return {.peers = std::make_shared<const std::vector<wire::IpAddress>>(std::move(peers)),
            .sizes = std::make_shared<const SizeDistribution>(
                read_cdf(cdf_lines(keys.cdf, max_cdf_file_size), keys.cdf_format, site.document.remarks())),
            .warmup = keys.warmup,
            .duration = keys.duration,
            .verify = site.workload().verify};
}

/// The arrival rate whose payload is `host_load` of this link.
double flows_per_second(const PoissonKeys& keys, double mean_bytes, Rate link) {
    return keys.host_load * static_cast<double>(link.bits_per_second) / 8 / mean_bytes;
}

}  // namespace

void PoissonKeys::describe(config::Section& section) {
    section.key("cdf", cdf,
                "The flow sizes: rows of bytes and a cumulative share, in percent or in fractions.",
                {.required = true});
    section.key("cdf_format", cdf_format, "The dialect of `cdf`.",
                {.choices = dialect_names(Dialect::File::cdf), .unset = "the one that it fits"});
    section.key("host_load", host_load, "The payload that each host offers, as a share of its link.",
                {.required = true, .min = 1e-6, .max = 1.0});
    section.key("warmup", warmup, "For this long, flows are sent but not counted.");
    section.key("duration", duration, "How long flows arrive after the warm-up.",
                {.required = true, .min = nanoseconds(1)});
}

void PoissonKind::plan(ScenarioSite& site) const {
    std::vector<wire::IpAddress> addresses(site.hosts.size());
    std::ranges::transform(site.hosts, addresses.begin(), &WorkloadHost::address);
    PoissonSettings part = load(*this, std::move(addresses), site);
    const double mean_bytes = part.sizes->mean();
    double flows_each_second = 0;
    for (const std::uint32_t host : site.sources()) {
        part.own_index = host;
        part.waits_for_peer = !site.hosts[host].has_virtual_clock;
        part.flows_per_second = flows_per_second(*this, mean_bytes, site.hosts[host].rate);
        part.seed = derive_seed(site.seed(), std::to_string(host));
        flows_each_second += part.flows_per_second;
        site.give(host, part);
    }
    site.check_message_count(flows_each_second * (warmup + duration).seconds());
}

void PoissonKind::InDaemon::describe(config::Section& section) {
    section.key("to", to, peer_help, {.required = true});
    PoissonKeys::describe(section);
}

void PoissonKind::InDaemon::plan(DaemonSite& site) const {
    std::vector<wire::IpAddress> peers = to;
    std::erase_if(peers, [&](const wire::IpAddress& peer) { return site.is_own(peer); });
    for (const wire::IpAddress& peer : peers.empty() ? to : peers) {
        site.check_destination(peer);
    }
    if (!site.port.rate) {
        site.refuse("host_load", "it is a share of the port's `rate`, and the port has none");
    }
    PoissonSettings part = load(*this, std::move(peers), site);
    part.flows_per_second = flows_per_second(*this, part.sizes->mean(), *site.port.rate);
    // Daemons mostly share the default seed, and must not all send at the same moments.
    part.seed = derive_seed(site.seed(), to_string(site.port.addresses.front().address));
    site.check_message_count(part.flows_per_second * (warmup + duration).seconds());
    site.give(0, part);
}

}  // namespace spindrift::apps::workload
