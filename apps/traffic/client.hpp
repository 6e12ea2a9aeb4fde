// The sending end of workloads: connects a QP for each flow, posts its messages, and gets the verdict on
// them.
#pragma once

#include <map>

#include "apps/traffic/flow.hpp"

namespace spindrift::apps::workload {

class Client final : public Way {
public:
    Client(Device& device, Buffers& buffers);

    Flow& open(const FlowSettings& settings, FlowOwner& owner, std::size_t index) override;
    void post(Flow& flow, std::uint64_t id, std::uint32_t size,
              std::optional<std::uint32_t> immediate) override;
    void post_many(Flow& flow, std::uint64_t id, std::uint32_t count) override;
    std::uint32_t withdraw(Flow& flow) override;
    std::uint64_t acknowledged_bytes(const Flow& flow) const override;
    void close(Flow& flow) override;
    Duration time_for(std::uint64_t bytes) const override;

    /// Gives each flow that has messages outstanding an error that says so.
    void declare_stuck();

    /// Handles what has happened. Cheap if nothing has.
    void poll();
    bool has_work() const { return !channel_.empty() || !due_.empty() || device_.has_completions(cq_); }

private:
    /// With each peer. More at once would overflow the control queues on the way.
    static constexpr std::size_t max_handshakes = 64;

    struct Peer {
        /// The flows whose turn to connect or disconnect is still to come.
        RingQueue<std::uint32_t> waiting;
        std::size_t handshakes = 0;
        /// It did not answer a disconnect, so its other flows do not wait for an answer.
        bool is_silent = false;
        /// How many of `waiting` were there when a request timed out. They fail without a timeout each.
        std::uint32_t hopeless = 0;
    };

    void post(Flow& flow, std::uint64_t id, std::uint32_t count, std::uint32_t size,
              std::optional<std::uint32_t> immediate);
    void wait_for_turn(const Flow& flow);
    void end_handshake(const Flow& flow);
    void take_turn(Peer& peer);

    void poll_completions();
    void on_completions(Flow& flow, std::span<const Completion> completions);
    void on_event(Flow& flow, const CmEvent& event);
    void on_established(Flow& flow, const CmEvent& event);
    void connect(Flow& flow, Peer& peer);
    void disconnect(Flow& flow, Peer& peer);
    void finish(Flow& flow, std::string error = {});

    Device& device_;
    Buffers& buffers_;
    Random random_;
    CqId cq_;
    CmChannel channel_;
    SlotTable<Flow> flows_{0, UINT32_MAX};
    std::map<wire::IpAddress, Peer> peers_;
    /// An entry for each time that one of their flows may have got its turn.
    RingQueue<Peer*> due_;
};

}  // namespace spindrift::apps::workload
