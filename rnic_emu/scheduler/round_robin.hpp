// Serves the QPs that have something to send one packet each in turn, as a commodity RNIC does.
#pragma once

#include "common/core/ring_queue.hpp"
#include "rnic_emu/scheduler/scheme.hpp"

namespace spindrift::rnic::scheduler {

/// It holds numbers and not pointers, so that a destroyed QP needs no search: its turn finds nothing.
class RoundRobin {
public:
    struct Settings {
        static constexpr std::string_view name = "round-robin";
    };

    RoundRobin(const Settings& /*settings*/, const Tenants& /*tenants*/, Duration /*slack*/) {}

    // `Qp` is `QueuePair`, whose header would otherwise reach everything that reads settings.
    template <typename Qp>
    void add(Time /*now*/, const Qp& qp) {
        ready_[qp.priority].push_back(qp.qpn);
    }
    bool has_ready(Priority priority) const { return !ready_[priority].empty(); }

    /// With nothing to choose between, a QP's next packets need no new decision.
    Turn next(Priority priority) const {
        return {ready_[priority].front(), ready_[priority].size() == 1 ? UINT32_MAX : 0};
    }

    template <typename Qp>
    void served(Time /*now*/, const Qp& qp, std::uint32_t /*cost*/, bool is_ready) {
        RingQueue<wire::Qpn>& ready = ready_[qp.priority];
        if (!is_ready) {
            ready.drop_front();
        } else if (ready.size() > 1) {
            ready.push_back(ready.pop_front());
        }
    }

    void skip(Priority priority) { ready_[priority].drop_front(); }

    static void charge(Time /*now*/, const QueuePair& /*qp*/, std::uint32_t /*cost*/) {}
    static bool forget(const QueuePair& /*qp*/) { return false; }
    static Time next_due() { return Time::never(); }
    static PrioritySet release(Time /*now*/) { return 0; }
    static void reread_tenants(Time /*now*/) {}

private:
    std::array<RingQueue<wire::Qpn>, priority_count> ready_;
};

}  // namespace spindrift::rnic::scheduler
