// The groups of a model that is split over GPUs. Ranks count through a tensor group first, then through the
// copies of the model, and then through the stages.
#pragma once

#include "apps/graph/collectives.hpp"

namespace spindrift::apps::graph {

class ParallelLayout {
public:
    ParallelLayout() = default;
    /// `tp` x `dp` divides the ranks, and `ep` divides `dp`.
    ParallelLayout(std::span<const std::uint32_t> hosts, std::uint32_t gpus_per_server, std::uint32_t tp,
                   std::uint32_t dp, std::uint32_t ep) {
        const std::array<std::pair<std::uint32_t, std::uint32_t>, kinds> shapes{
            {{tp, 1}, {dp, tp}, {ep, tp}, {dp / ep, tp * ep}}};
        for (std::uint32_t kind = 0; kind < kinds; ++kind) {
            const auto [size, stride] = shapes[kind];
            group_of_[kind].resize(hosts.size());
            for (RankId first = 0; first < hosts.size(); ++first) {
                std::vector<RankId> members;
                for (std::uint32_t index = 0; first / stride % size == 0 && index < size; ++index) {
                    group_of_[kind][members.emplace_back(first + index * stride)] = groups_.size();
                }
                if (!members.empty()) {
                    groups_.emplace_back(std::move(members), hosts, gpus_per_server, kind);
                }
            }
        }
    }

    const Group& tensor_group(RankId rank) const { return groups_[group_of_[0][rank]]; }
    const Group& data_group(RankId rank) const { return groups_[group_of_[1][rank]]; }
    const Group& expert_group(RankId rank) const { return groups_[group_of_[2][rank]]; }
    /// Those that have the same experts.
    const Group& expert_data_group(RankId rank) const { return groups_[group_of_[3][rank]]; }

private:
    static constexpr std::uint32_t kinds = 4;

    std::vector<Group> groups_;
    std::array<std::vector<std::size_t>, kinds> group_of_;
};

}  // namespace spindrift::apps::graph
