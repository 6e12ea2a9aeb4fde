#include "apps/workload/kinds/collective/kind.hpp"

#include <bit>

#include <fmt/core.h>

#include "apps/graph/job.hpp"

namespace spindrift::apps::workload {
namespace {

using namespace graph;
using Hosts = std::vector<std::uint32_t>;

struct Collectives {
    Call call;
    std::uint32_t count = 1;
    Tuning tuning;
    std::vector<Group> groups;
    /// By rank.
    std::vector<std::vector<std::uint32_t>> memberships;
};

Future repeat(Rank& rank, const Collectives& all, std::uint32_t group) {
    for (std::uint32_t turn = 0; turn < all.count; ++turn) {
        co_await run(rank, all.groups[group], all.tuning, all.call);
    }
    rank.mark(group);
}

Future take_part(Rank& rank, const Collectives& all) {
    std::vector<Future> parts;
    for (const std::uint32_t group : all.memberships[rank.id()]) {
        parts.push_back(repeat(rank, all, group));
    }
    for (const Future& part : parts) {
        co_await part;
    }
}

std::vector<Hosts> groups_of(const CollectiveKeys& keys, const ScenarioSite& site) {
    std::vector<Hosts> groups;
    groups.reserve(keys.groups.size());
    for (const Hosts& numbers : keys.groups) {
        groups.push_back(find_hosts(site, "groups", numbers));
    }
    if (groups.size() > Group::max_streams) {
        site.refuse("groups",
                    fmt::format("there are {} groups; the most is {}", groups.size(), Group::max_streams));
    }
    if (!groups.empty()) {
        return groups;
    }
    if (keys.group_count > site.hosts.size() / 2) {
        site.refuse("groups", fmt::format("a group needs two members, so {} hosts make at most {} groups",
                                          site.hosts.size(), site.hosts.size() / 2));
    }
    groups.resize(keys.group_count);
    const Hosts sources = site.sources();
    for (const std::uint32_t host : sources) {
        groups[site.number_of(host) % keys.group_count].push_back(host);
    }
    if (sources.size() < site.hosts.size()) {
        site.warn("", "attached hosts are left out of its groups");
    }
    return groups;
}

/// Says how many messages it has at least, so that one far too large is refused without a rehearsal.
double check_group(const CollectiveKeys& keys, Collective collective, std::size_t members,
                   const ScenarioSite& site) {
    if (members < 2) {
        site.refuse("groups", "a group needs two members that are not attached");
    }
    if (keys.size.count < members) {
        site.refuse(
            "size",
            fmt::format("it is cut into a share for each of {} members, and a share needs a byte", members));
    }
    if (const std::string misfit = keys.tuning.misfit(collective, members); !misfit.empty()) {
        site.refuse("algorithm", misfit);
    }
    const std::size_t steps = keys.tuning.algorithm == Algorithm::ring ? members - 1 : 1;
    return static_cast<double>(members * steps * (collective == Collective::allreduce ? 2 : 1)) *
           keys.tuning.qps * keys.count;
}

/// Messages of one packet leave in their order, so an Alltoall of millions needs QPs only for a round trip's
/// worth.
std::uint32_t window_for(std::uint64_t bytes, std::size_t members, const ScenarioSite& site) {
    constexpr std::uint64_t one_packet = 4096;
    constexpr std::uint64_t least = 256;
    const WorkloadHost& host = site.hosts.front();
    if (!host.has_virtual_clock || bytes / members > one_packet || members <= least) {
        return 0;
    }
    const std::uint64_t in_flight =
        host.rate.bytes_in(site.fabric.round_trip() * 2).count / (bytes / members + 82);
    return in_flight < members ? static_cast<std::uint32_t>(std::max(in_flight, least)) : 0;
}

/// As nccl-tests has them. With several groups, they are those of the slowest.
void add_bandwidths(const Collectives& all, WorkloadReport& report) {
    Figure algorithm{"algbw_GBps"};
    Figure bus{"busbw_GBps"};
    Figure times{"group_us", {}, true};
    for (const Duration time : times_of_marks(report)) {
        times.values.push_back(time.microseconds());
    }
    if (const auto slowest = std::ranges::max_element(times.values); slowest != times.values.end()) {
        const double members = all.groups[slowest - times.values.begin()].size();
        algorithm.values = {static_cast<double>(all.call.bytes) * all.count / *slowest / 1e3};
        bus.values = {algorithm.values[0] * (all.call.collective == Collective::allreduce ? 2 : 1) *
                      (members - 1) / members};
        report.remark = fmt::format("algbw {} GB/s, busbw {} GB/s", decimal(algorithm.values[0], 2),
                                    decimal(bus.values[0], 2));
        if (times.values.size() > 1) {
            report.remark += fmt::format("; its {} groups took {:.1f} to {:.1f} us", times.values.size(),
                                         std::ranges::min(times.values), *slowest);
        }
    }
    report.figures = {algorithm, bus, times};
}

}  // namespace

void CollectiveKeys::describe(config::Section& section) {
    section.key("size", size, "The length of each member's buffer.", {.max = max_message_size});
    if (!section.lists("groups", groups)) {
        section.key("groups", group_count,
                    "Group g is the hosts whose number mod `groups` is g. Or list each group's hosts, as in "
                    "`[[0, 1], [2, 3]]`. All groups run at once, and `size` is each member's whole buffer.",
                    {.min = 1});
    }
    section.key("count", count, count_help, {.min = 1});
    tuning.describe(section);
    section.key("qp_per_step", tuning.qp_per_step,
                "Each step is one message on a new QP, with its own ECMP path and congestion state, as in a "
                "simulator whose steps are flows.");
}

void CollectiveKeys::plan_as(Collective collective, std::string_view name, ScenarioSite& site) const {
    const std::vector<Hosts> listed = groups_of(*this, site);
    const auto all = std::make_shared<Collectives>(
        Collectives{{collective, size.count, name}, count, tuning.fitted_to(site)});
    Job job{.program = [all](Rank& rank) { return take_part(rank, *all); }};
    double messages = 0;
    for (const Hosts& group : listed) {
        messages += check_group(*this, collective, group.size(), site);
        job.hosts.insert(job.hosts.end(), group.begin(), group.end());
        if (collective == Collective::alltoall) {
            all->tuning.window =
                std::max(all->tuning.window, window_for(size.count / tuning.qps, group.size(), site));
        }
    }
    site.check_message_count(messages);
    std::ranges::sort(job.hosts);
    job.hosts.erase(std::unique(job.hosts.begin(), job.hosts.end()), job.hosts.end());
    all->memberships.resize(job.hosts.size());
    for (Hosts ranks : listed) {
        const auto index = static_cast<std::uint32_t>(all->groups.size());
        for (std::uint32_t& member : ranks) {
            member = static_cast<RankId>(std::ranges::lower_bound(job.hosts, member) - job.hosts.begin());
            all->memberships[member].push_back(index);
        }
        all->groups.emplace_back(std::move(ranks), job.hosts, site.gpus_per_server(), index);
    }
    plan_job(site, std::move(job));
    site.conclude_with([all](WorkloadReport& report) { add_bandwidths(*all, report); });
}

}  // namespace spindrift::apps::workload
