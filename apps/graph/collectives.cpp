#include "apps/graph/collectives.hpp"

#include <bit>

#include <fmt/core.h>

#include "apps/graph/algorithms.hpp"
#include "apps/workload/kind.hpp"

namespace spindrift::apps::graph {
namespace {

constexpr std::uint32_t max_qps = 32;
constexpr std::uint32_t tags_per_stream = 1U << 16;

using Run = Future (*)(Channel);

Run algorithm_for(Collective collective, const Tuning& tuning, std::size_t members) {
    if (collective == Collective::alltoall) {
        return alltoall;
    }
    if (collective == Collective::broadcast || collective == Collective::reduce) {
        return chain;
    }
    if (collective == Collective::gather || collective == Collective::scatter) {
        return star;
    }
    if (tuning.algorithm == Algorithm::ring || !tuning.misfit(collective, members).empty()) {
        return ring;
    }
    return tuning.algorithm == Algorithm::tree ? double_tree : halving_doubling;
}

}  // namespace

void Tuning::describe(config::Section& section) {
    section.key(
        "algorithm", algorithm,
        "How collectives run. `tree` is NCCL's double binary tree, for Allreduce. `halving-doubling` needs "
        "groups of a power of two.");
    section.key("qps", qps, workload::qps_help, {.min = 1, .max = max_qps});
    section.key("chunk", chunk, "Rings and trees pass their data on in pieces of at most this size.",
                {.min = kibibytes(4), .max = max_message_size});
}

Tuning Tuning::fitted_to(const workload::ScenarioSite& site) const {
    Tuning fitted = *this;
    if (algorithm == Algorithm::tree) {
        fitted.rate = site.hosts.front().rate;
        fitted.round_trip = site.fabric.round_trip();
    }
    return fitted;
}

std::string Tuning::misfit(Collective collective, std::size_t members) const {
    if (algorithm != Algorithm::ring && collective == Collective::alltoall) {
        return "an Alltoall sends straight to each member, and has no other algorithm";
    }
    if (algorithm == Algorithm::tree && collective != Collective::allreduce) {
        return "a tree can only do an Allreduce";
    }
    if (algorithm == Algorithm::halving_doubling && !std::has_single_bit(members)) {
        return fmt::format("halving-doubling needs a power of two, and a group has {} members", members);
    }
    return {};
}

Group::Group(std::vector<RankId> ranks, std::span<const std::uint32_t> hosts, std::uint32_t gpus_per_server,
             std::uint32_t stream)
    : members(std::move(ranks)), first_tag(stream * tags_per_stream) {
    if (gpus_per_server == 1) {
        return;
    }
    struct Server {
        std::size_t place;
        std::uint32_t members = 0;
    };
    std::map<std::uint32_t, Server> servers;
    const auto server_of = [&](RankId rank) -> Server& {
        return servers.try_emplace(hosts[rank] / gpus_per_server, Server{servers.size()}).first->second;
    };
    for (const RankId rank : members) {
        ++server_of(rank).members;
    }
    std::ranges::sort(members, {},
                      [&](RankId rank) { return std::pair{server_of(rank).place, hosts[rank]}; });
    const std::uint32_t first = server_of(members.front()).members;
    const bool is_even =
        std::ranges::all_of(servers, [&](const auto& each) { return each.second.members == first; });
    per_server = is_even ? first : 1;
}

Future run(Rank& rank, const Group& group, const Tuning& tuning, Call call) {
    if (group.size() == 1) {
        co_return;
    }
    const Run algorithm = algorithm_for(call.collective, tuning, group.size());
    const auto own =
        static_cast<std::uint32_t>(std::ranges::find(group.members, rank.id()) - group.members.begin());
    // These leave a server by one NIC, so they need a channel for each. The others use all at once.
    const bool takes_one_rail = algorithm == ring || algorithm == double_tree;
    const std::uint32_t count = tuning.qps * (takes_one_rail ? group.rails() : 1);
    std::vector<Future> channels;
    channels.reserve(count);
    for (std::uint32_t number = 0; number < count; ++number) {
        channels.push_back(
            algorithm({rank, group, tuning, call, own, number, share(call.bytes, count, number)}));
    }
    for (const Future& channel : channels) {
        co_await channel;
    }
}

Future run_behind(Rank& rank, Future before, const Group& group, const Tuning& tuning, Call call,
                  Activity activity) {
    co_await before;
    const Time begin = rank.time();
    co_await run(rank, group, tuning, call);
    rank.record({call.what, activity, true, begin, rank.time()});
}

}  // namespace spindrift::apps::graph
