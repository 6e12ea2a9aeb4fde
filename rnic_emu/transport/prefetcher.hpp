// With thousands of QPs, each packet's state has left the cache since the one before. This fetches it ahead
// of its use, a step at a time: the QP, then its request, then that request's region. It changes nothing
// else, so GCC drops any call of a helper that is not `always_inline`.
#pragma once

#include "common/core/packet.hpp"
#include "rnic_emu/qp/qp_table.hpp"

namespace spindrift::rnic {

class Prefetcher {
public:
    Prefetcher(const QpTable& qps, const RegionTable& regions) : qps_(qps), regions_(regions) {}

    bool is_needed() const { return qps_.used_end() > qps_in_cache; }

    /// For frames that have not been checked yet.
    void before_burst(std::span<const Packet> burst) const;

    /// Every scheduler tends to repeat its order, so it fetches the QP that came some turns after this one
    /// the last time.
    void on_turn(const QueuePair& qp);

private:
    static constexpr std::uint32_t qps_in_cache = 512;
    static constexpr std::uint32_t lead = 16;

    const QpTable& qps_;
    const RegionTable& regions_;
    /// By slot: the QP that was served `lead` turns later.
    std::vector<Qpn> followers_;
    /// Of the latest turns.
    std::array<std::uint32_t, lead> served_slots_{};
    std::array<Qpn, lead> expected_{};
    std::uint32_t turn_ = 0;
};

}  // namespace spindrift::rnic
