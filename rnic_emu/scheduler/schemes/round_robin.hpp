// Serves the QPs that have something to send one packet each in turn, as a commodity RNIC does.
#pragma once

#include "common/core/hot_lines.hpp"
#include "rnic_emu/qp/queue_pair.hpp"
#include "rnic_emu/scheduler/scheme.hpp"

namespace spindrift::rnic::scheduler {

/// It holds numbers and not pointers, so that a destroyed QP needs no search: its turn finds nothing.
class RoundRobin : public Scheduler {
public:
    static constexpr std::string_view name = "round-robin";

    explicit RoundRobin(const Setup& /*setup*/) {}

    void add(Time /*now*/, const QueuePair& qp) override { ready_[qp.priority].push_back(qp.qpn); }
    bool has_ready(Priority priority) const override { return !ready_[priority].empty(); }

    /// With nothing to choose between, a QP's next packets need no new decision.
    Turn next(Priority priority) override {
        return {ready_[priority].front(), ready_[priority].size() == 1 ? UINT32_MAX : 0};
    }

    void served(Time /*now*/, const QueuePair& qp, std::uint32_t /*cost*/, bool is_ready) override {
        RingQueue<wire::Qpn>& ready = ready_[qp.priority];
        if (!is_ready) {
            ready.drop_front();
        } else if (ready.size() > 1) {
            ready.push_back(ready.pop_front());
        }
    }

    void skip(Priority priority) override { ready_[priority].drop_front(); }

    void list_hot(HotLines& hot) const override {
        hot.add_line(this);
        for (const RingQueue<wire::Qpn>& ready : ready_) {
            if (const wire::Qpn* front = ready.front_place()) {
                hot.add(ready, *front);
            }
        }
    }

private:
    std::array<RingQueue<wire::Qpn>, priority_count> ready_;
};

}  // namespace spindrift::rnic::scheduler
