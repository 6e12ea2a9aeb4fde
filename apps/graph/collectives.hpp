// The collectives, as one member of a group runs them. docs/explanations/training.md has their formulas.
#pragma once

#include "apps/graph/rank.hpp"
#include "apps/workload/site.hpp"

namespace spindrift::apps::graph {

enum class Collective : std::uint8_t {
    allreduce,
    allgather,
    reduce_scatter,
    alltoall,
    broadcast,
    reduce,
    gather,
    scatter
};

enum class Algorithm : std::uint8_t { ring, tree, halving_doubling };

constexpr std::array<std::string_view, 3> enum_names(Algorithm /*unused*/) {
    return {"ring", "tree", "halving-doubling"};
}

struct Tuning {
    Algorithm algorithm = Algorithm::ring;
    std::uint32_t qps = 1;
    Bytes chunk = kibibytes(512);
    bool qp_per_step = false;
    /// If not 0, an Alltoall has only this many messages in flight, and each has its QP only meanwhile.
    std::uint32_t window = 0;
    /// Of the fabric, for a tree.
    Rate rate;
    Duration round_trip;

    void describe(config::Section& section);
    Tuning fitted_to(const workload::ScenarioSite& site) const;
    /// Why `algorithm` cannot do this, which then goes round a ring. Empty if it can.
    std::string misfit(Collective collective, std::size_t members) const;
};

struct Group {
    static constexpr std::uint32_t max_streams = 1U << 15;

    /// `hosts` are the job's. Groups that share two ranks, and can be at work together, differ in their
    /// `stream`.
    Group(std::vector<RankId> ranks, std::span<const std::uint32_t> hosts, std::uint32_t gpus_per_server,
          std::uint32_t stream);

    std::uint32_t size() const { return static_cast<std::uint32_t>(members.size()); }
    /// The NICs that it has in each server.
    std::uint32_t rails() const { return per_server < size() ? per_server : 1; }

    /// In the given order, but with those of one server together.
    std::vector<RankId> members;
    /// 1 unless all its servers have equally many.
    std::uint32_t per_server = 1;
    /// Its tags begin here, and are all below 2^31.
    Tag first_tag;
};

struct Call {
    Collective collective;
    /// The whole buffer, as in nccl-tests.
    std::uint64_t bytes;
    /// For a message about a rank that waits.
    std::string_view what;
};

/// All members make their calls on one group in the same order, and one at a time.
Future run(Rank& rank, const Group& group, const Tuning& tuning, Call call);

/// The same once `before` is complete, and while the rank goes on with other things.
Future run_behind(Rank& rank, Future before, const Group& group, const Tuning& tuning, Call call,
                  Activity activity);

/// One of `count` parts, which differ by one at most.
constexpr std::uint64_t share(std::uint64_t whole, std::uint64_t count, std::uint64_t part) {
    return whole / count + (part < whole % count ? 1 : 0);
}

}  // namespace spindrift::apps::graph
