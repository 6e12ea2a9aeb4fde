// A workload's connection to a peer, whichever way it goes.
#pragma once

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
    /// If not 0, each immediate is an `arrival` from `sender` in this box of the peer's `Mailbox`.
    std::uint32_t box = 0;
    std::uint32_t sender = 0;
    /// Otherwise it takes the NIC even within a server.
    bool may_use_nvlink = false;
    /// Read when the flow connects, so it must last until then. Null for the defaults.
    const Share* share = nullptr;
};

class FlowOwner;
class Way;

/// One QP, or its like on NVLink, that carries messages of at most one size.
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
    Way* way = nullptr;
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

/// A port of the RNIC, or NVLink.
class Way {
public:
    virtual ~Way() = default;

    /// The owner is never called from inside one of these.
    virtual Flow& open(const FlowSettings& settings, FlowOwner& owner, std::size_t index) = 0;

    /// The flow is open, and has fewer than `depth` messages outstanding.
    virtual void post(Flow& flow, std::uint64_t id, std::uint32_t size,
                      std::optional<std::uint32_t> immediate) = 0;
    virtual void post_many(Flow& flow, std::uint64_t id, std::uint32_t count) {
        for (; count > 0; --count) {
            post(flow, id, flow.settings.message_size, std::nullopt);
        }
    }

    /// Takes back the messages that have not begun, and says how many. Nothing may be posted afterwards.
    virtual std::uint32_t withdraw(Flow& /*flow*/) { return 0; }

    /// Parts of messages included.
    virtual std::uint64_t acknowledged_bytes(const Flow& flow) const = 0;

    /// Messages that are still outstanding are given up.
    virtual void close(Flow& flow) = 0;

    /// For how long such a message keeps it busy.
    virtual Duration time_for(std::uint64_t bytes) const = 0;
    virtual bool is_nvlink() const { return false; }
};

}  // namespace spindrift::apps::workload
