// The sending end of workloads: connects a QP for each flow, posts its messages, and gets the verdict on
// them.
#pragma once

#include <map>
#include <string>

#include "apps/traffic/buffers.hpp"

namespace spindrift::apps::workload {

struct FlowSettings {
    wire::IpAddress to{};
    Operation operation = Operation::write;
    std::uint32_t message_size = 0;
    std::uint32_t depth = 1;
    bool verify = true;
    std::uint8_t dscp = default_roce_dscp;
    /// See `Server::listen`.
    std::uint32_t channel = 0;
    /// Read when the flow connects, so it must last until then. Null for the defaults.
    const Share* share = nullptr;
};

class FlowOwner;

/// One QP that carries messages of at most one size.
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
    /// Set by its owner before `close`, to tell the receiver that the early end is no failure.
    bool is_interrupted = false;
    Qpn qpn = 0;
    ConnectionId connection = 0;
    std::optional<Buffer> buffer;
    Buffer remote;
    std::uint64_t posted_bytes = 0;
    std::uint64_t completed_bytes = 0;
    std::uint32_t outstanding = 0;
    std::uint64_t corrupt_bytes = 0;
    /// Once it has closed: the sum of its timeouts that ran out.
    Duration timed_out;
    /// The receiver has said how many of the completed bytes are corrupt.
    bool has_verdict = false;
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
    void post(Flow& flow, std::uint64_t id) { post_many(flow, id, 1); }
    void post_many(Flow& flow, std::uint64_t id, std::uint32_t count);
    void post(Flow& flow, std::uint64_t id, std::uint32_t size, std::optional<std::uint32_t> immediate);

    /// Takes back the messages that have not begun, and says how many. Nothing may be posted afterwards.
    std::uint32_t withdraw(Flow& flow);

    /// Parts of messages included.
    std::uint64_t acknowledged_bytes(const Flow& flow) const;

    /// Messages that are still outstanding are flushed.
    void close(Flow& flow);

    /// Gives each flow that has messages outstanding an error that says so.
    void declare_stuck();

    /// Handles what has happened. Cheap if nothing has.
    void poll();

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
