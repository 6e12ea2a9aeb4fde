#include "apps/graph/job.hpp"

#include <fmt/core.h>

#include "apps/graph/rehearsal.hpp"
#include "apps/graph/runner.hpp"
#include "apps/workload/kind.hpp"

namespace spindrift::apps::graph {
namespace {

struct RankSettings {
    std::shared_ptr<const JobPlan> plan;
    RankId rank = 0;

    std::unique_ptr<workload::Workload> start(const workload::Workload::Context& context) const {
        return make_runner(context, plan, rank);
    }

    workload::Profile profile() const {
        return {.has_immediate = true,
                .qps = std::max<std::size_t>(plan->lanes[rank].size(), 1),
                .is_job = true,
                .has_timeline = plan->job.has_timeline};
    }

    void list_loads(const workload::LoadSink& offer) const {
        for (const LaneUse& use : plan->lanes[rank]) {
            if (plan->gpus_per_server == 1 || plan->job.hosts[use.peer] / plan->gpus_per_server !=
                                                  plan->job.hosts[rank] / plan->gpus_per_server) {
                offer({plan->addresses[use.peer],
                       use.bytes / use.messages,
                       use.messages,
                       {},
                       use.lane != Message::own_lane});
            }
        }
    }
};

}  // namespace

void plan_job(workload::ScenarioSite& site, Job job) {
    const auto plan =
        std::make_shared<JobPlan>(std::move(job), site.gpus_per_server(), site.workload().verify);
    Rehearsal rehearsal = rehearse(plan->job, workload::max_messages);
    if (rehearsal.is_too_long) {
        site.refuse("",
                    fmt::format("it would have too many messages; the most is {}", workload::max_messages));
    }
    if (!rehearsal.deadlock.empty() && !plan->job.has_wildcards) {
        site.refuse("", "it could never end: " + rehearsal.deadlock);
    }
    plan->lanes = std::move(rehearsal.lanes);
    for (const std::uint32_t host : plan->job.hosts) {
        plan->addresses.push_back(site.hosts[host].address);
        plan->numbers.push_back(site.number_of(host));
    }
    for (RankId rank = 0; rank < plan->job.hosts.size(); ++rank) {
        site.give(plan->job.hosts[rank], RankSettings{plan, rank});
    }
}

void Placement::describe(config::Section& section) {
    section.key("hosts", hosts, workload::hosts_help, {.unset = "the hosts in their order"});
}

std::vector<std::uint32_t> Placement::of(const workload::ScenarioSite& site,
                                         std::optional<std::uint64_t> ranks) const {
    std::vector<std::uint32_t> found = hosts.empty() ? site.sources() : find_hosts(site, "hosts", hosts);
    if (ranks > found.size() || (ranks && !hosts.empty() && ranks != found.size())) {
        site.refuse(hosts.empty() ? "" : "hosts",
                    fmt::format("it has {} ranks, which need a host each, and {} {}", *ranks,
                                hosts.empty() ? "the fabric has" : "this lists", found.size()));
    }
    found.resize(ranks.value_or(found.size()));
    return found;
}

std::vector<std::uint32_t> find_hosts(const workload::ScenarioSite& site, std::string_view key,
                                      std::span<const std::uint32_t> numbers) {
    std::vector<std::uint32_t> found;
    std::set<std::uint32_t> seen;
    for (const std::uint32_t number : numbers) {
        if (const std::string problem = site.host_problem(number, true); !problem.empty()) {
            site.refuse(key, problem);
        }
        if (!seen.insert(number).second) {
            site.refuse(key, fmt::format("host {} is there twice", number));
        }
        found.push_back(site.host_numbered(number));
    }
    return found;
}

std::vector<Duration> times_of_marks(const WorkloadReport& report) {
    std::vector<Duration> times;
    if (report.totals.ok() && !report.totals.is_partial && report.totals.first_post) {
        for (const workload::RankRecord& rank : report.ranks) {
            for (const auto& [number, at] : rank.marks) {
                times.resize(std::max<std::size_t>(times.size(), number + 1));
                times[number] = std::max(times[number], at - *report.totals.first_post);
            }
        }
    }
    return times;
}

}  // namespace spindrift::apps::graph
