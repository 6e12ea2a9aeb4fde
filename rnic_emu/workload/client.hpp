// The sending end of workloads: connects a QP for each flow, posts its messages, and gets the verdict on
// them.
#pragma once

#include <string>

#include "rnic_emu/workload/buffers.hpp"

namespace spindrift::rnic::workload {

struct FlowSettings {
    wire::IpAddress to{};
    Operation operation = Operation::write;
    std::uint32_t message_size = 0;
    std::uint32_t depth = 1;
    bool verify = true;
    std::uint8_t dscp = default_roce_dscp;
};

class FlowOwner;

/// One QP that carries messages of one size.
struct Flow {
    enum class State : std::uint8_t {
        waiting,
        connecting,
        open,
        waiting_to_close,
        closing,
        abandoned,  ///< It has no connection, and only waits for its turn to end.
    };

    FlowSettings settings;
    FlowOwner* owner = nullptr;
    std::size_t index = 0;  ///< The owner's own number for it.
    std::uint32_t slot = 0;
    State state = State::waiting;
    bool is_unwanted = false;  ///< It was closed while it connected.
    Qpn qpn = 0;
    ConnectionId connection = 0;
    std::optional<Buffer> buffer;
    Buffer remote;
    std::uint64_t posted_bytes = 0;
    std::uint64_t completed_bytes = 0;
    std::uint32_t outstanding = 0;
    std::uint64_t corrupt_bytes = 0;
    /// Why it failed, as a sentence; empty if it has not.
    std::string error;
};

class FlowOwner {
public:
    virtual ~FlowOwner() = default;

    virtual void on_open(Flow& flow) = 0;
    /// Messages have ended, in order, with or without success. Their ids are those given to `post`.
    virtual void on_completions(Flow& flow, std::span<const Completion> completions) = 0;
    /// The last call: after `close`, or because the flow failed.
    virtual void on_closed(Flow& flow) = 0;
};

class Client {
public:
    Client(Device& device, Buffers& buffers);

    Device& device() { return device_; }

    /// The owner is called from `poll` only.
    Flow& open(const FlowSettings& settings, FlowOwner& owner, std::size_t index);

    /// The flow is open, and has fewer than `depth` messages outstanding.
    void post(Flow& flow, std::uint64_t id);

    /// Takes back the messages that have not begun, and says how many. Nothing may be posted afterwards.
    std::uint32_t withdraw(Flow& flow);

    /// Of an open flow, parts of messages included.
    std::uint64_t acknowledged_bytes(const Flow& flow) const;

    /// Messages that are still outstanding are flushed.
    void close(Flow& flow);

    /// Handles what has happened. Cheap if nothing has.
    void poll();

private:
    /// More at once would overflow the control queues on the way.
    static constexpr std::size_t max_handshakes = 64;

    void poll_completions();
    void on_completions(Flow& flow, std::span<const Completion> completions);
    void on_event(Flow& flow, const CmEvent& event);
    void on_established(Flow& flow, const CmEvent& event);
    void connect(Flow& flow);
    void disconnect(Flow& flow);
    void finish(Flow& flow, std::string error = {});

    Device& device_;
    Buffers& buffers_;
    Random random_;
    CqId cq_;
    CmChannel channel_;
    SlotTable<Flow> flows_{0, UINT32_MAX};
    /// The flows whose turn to connect or disconnect is still to come.
    RingQueue<std::uint32_t> waiting_;
    std::size_t handshakes_ = 0;
};

}  // namespace spindrift::rnic::workload
