// Connects and disconnects RC QPs with the standard CM messages, and moves them through their states.
#pragma once

#include <map>
#include <system_error>

#include "common/core/random.hpp"
#include "common/core/slot_table.hpp"
#include "common/core/timer_queue.hpp"
#include "common/wire/cm.hpp"
#include "rnic_emu/api/resources.hpp"

namespace spindrift::rnic {

class Objects;
struct Datapath;

using ConnectionId = std::uint32_t;

/// From its code in verbs or in a CM message. Code 0 waits for ever.
inline Duration ack_timeout_of(std::uint8_t code) {
    return nanoseconds(code == 0 ? 0 : wire::timeout_nanoseconds(code));
}

/// Which of our extensions to RoCEv2 a peer has announced too.
struct PeerExtensions {
    bool has_recovery = false;
    std::optional<bool> has_receipts;
};

struct CmEvent {
    enum class Kind : std::uint8_t {
        requested,    ///< Answer with `accept` or `reject`.
        established,  ///< The QP has been able to send since `accept`, or can from now on.
        closing,      ///< The peer disconnects, and the QP is flushed. Answer with `disconnect`.
        // After any of these three, the id is no longer valid.
        closed,  ///< The peer has answered our `disconnect`, or our `look_up`.
        rejected,
        timed_out,
        /// For an owner that moves its own QP: the id lives, and the answer is `establish` or `reject`.
        replied,
    };

    Kind kind = Kind::requested;
    ConnectionId id = 0;
    std::uint64_t context = 0;
    wire::IpAddress peer{};
    /// The message that caused it, with its private data.
    wire::CmMessage message;
    wire::IpAddress local{};
    /// In `requested` and `replied`; see `QpChange`.
    PeerExtensions extensions;
};

/// Where a client's events wait. It must outlive its connections and its listeners.
using CmChannel = RingQueue<CmEvent>;

/// One side's part of a connection.
struct Endpoint {
    /// In the `init` state.
    Qpn qpn = 0;
    /// Comes back in each event.
    std::uint64_t context = 0;
    std::uint8_t responder_resources = 1;
    std::uint8_t initiator_depth = 1;
    std::uint8_t rnr_timer_code = 12;
    /// As the standard has it, this one is for the peer's QP.
    std::uint8_t rnr_retry_count = endless_rnr_retries;
    /// At most 92 bytes in a request, and 196 in a reply.
    std::span<const std::byte> private_data;
    /// Set by an owner that moves the QP through its states itself: the first PSN that it expects.
    std::optional<Psn> own_psn;
};

/// What the connecting side decides for both.
struct ConnectRequest {
    Path path;
    std::uint64_t service_id = 0;
    std::uint32_t path_mtu = 1024;
    Duration ack_timeout = nanoseconds(4096 << 14);
    std::uint8_t retry_count = 7;
    /// How long to go on asking, unless the peer asks for more time.
    Duration patience = seconds(10);
};

class ConnectionManager {
public:
    ConnectionManager(Objects& device, Datapath& nic);

    std::errc listen(std::uint64_t service_id, CmChannel& channel);
    void stop_listening(std::uint64_t service_id);
    bool is_listening(std::uint64_t service_id) const { return listeners_.contains(service_id); }
    /// The channel, unless it is null, gets the requests for every service that has no listener.
    void listen_to_others(CmChannel* channel) { other_services_ = channel; }
    /// For one of those services: its requests come to this lane of the port. False if another has them.
    bool attract(std::uint64_t service_id) const;
    void release(std::uint64_t service_id) const;

    std::errc connect(CmChannel& channel, const ConnectRequest& request, const Endpoint& endpoint,
                      ConnectionId& id);
    std::errc accept(ConnectionId id, const Endpoint& endpoint);
    /// For a `requested` or a `replied` that may not be answered soon: a peer that asks again is told to
    /// wait.
    void ask_for_time(ConnectionId id);
    /// Answers a `requested` as if nothing listened. No more events come.
    void turn_away(ConnectionId id);
    /// The answer to `replied`.
    std::errc establish(ConnectionId id);
    /// Refuses a request or a reply, or gives up our own. No more events come.
    std::errc reject(ConnectionId id, std::span<const std::byte> private_data = {});
    /// Flushes the QP. As the answer to `closing`, it ends the id; otherwise `closed` or `timed_out` follows.
    std::errc disconnect(ConnectionId id, std::span<const std::byte> private_data = {});

    /// Asks for the QP of a datagram service. Its listener gets `requested`, and answers with
    /// `answer_lookup`.
    std::errc look_up(CmChannel& channel, const ConnectRequest& request,
                      std::span<const std::byte> private_data, ConnectionId& id);
    /// With no QP, it refuses. No more events come.
    std::errc answer_lookup(ConnectionId id, std::optional<Qpn> qpn,
                            std::span<const std::byte> private_data = {});

    /// Ends the id without a word to the peer. No more events come.
    void forget(ConnectionId id);

    /// How long a message waits for its answer before it is repeated.
    Duration retry_interval() const;

    void receive(const wire::IpAddress& source, const wire::IpAddress& destination,
                 const wire::CmMessage& message);
    void advance(Time now);
    Time next_deadline() const { return timers_.next_deadline(); }
    void list_hot(HotLines& hot) const { hot.add(timers_); }

private:
    static constexpr unsigned slot_bits = 19;
    /// How many messages go out before a peer that was there counts as gone.
    static constexpr int attempts = 16;

    enum class State : std::uint8_t {
        request_sent,
        request_received,
        reply_received,
        reply_sent,
        established,
        disconnect_sent,
        disconnect_received,
        /// Over, but remembered so that a repeated request gets the same answer.
        time_wait,
        lookup_sent,
        lookup_received,
    };

    struct Connection {
        ConnectionId id = 0;
        ConnectionId remote_id = 0;
        State state = State::request_sent;
        bool is_passive = false;
        bool is_lookup = false;
        bool moves_qp = true;
        bool asks_for_time = false;
        CmChannel* channel = nullptr;
        std::uint64_t context = 0;
        Qpn qpn = 0;
        Qpn remote_qpn = 0;
        std::uint64_t transaction_id = 0;
        ConnectRequest request;
        std::uint8_t rnr_timer_code = 0;
        /// Ours to repeat; in `request_received` and `lookup_received`, the peer's request.
        wire::CmMessage message;
        Time give_up_at;
    };

    Connection* create(CmChannel& channel, State state);
    Connection* find(ConnectionId id) const;
    std::uint32_t slot_of(ConnectionId id) const {
        return (id >> lane_bits_ ^ id_salt_) & ((1U << slot_bits) - 1);
    }
    void erase(const Connection& connection);
    /// With a peer that was there.
    Duration patience() const;

    CmChannel* listener_of(std::uint64_t service_id) const;
    void on_request(const Path& back, const wire::CmMessage& request);
    void on_reply(Connection& connection, const wire::CmMessage& reply);
    void on_disconnect_request(Connection& connection, const wire::CmMessage& request);
    void on_lookup_request(const Path& back, const wire::CmMessage& request);
    void on_lookup_reply(const Path& back, const wire::CmMessage& reply);
    void on_stranger(const Path& back, const wire::CmMessage& message);

    /// Takes the QP to ready-to-send, from our request or reply and the peer's.
    std::errc start_qp(const Connection& connection, const wire::CmMessage& ours,
                       const wire::CmMessage& theirs);
    void flush_qp(const Connection& connection);

    wire::CmMessage offer(Connection& connection, wire::CmKind kind, const Endpoint& endpoint);
    static wire::CmMessage compose(const Connection& connection, wire::CmKind kind,
                                   std::span<const std::byte> private_data = {});
    void send(Connection& connection, const wire::CmMessage& message, State next);
    void send_until_answered(Connection& connection, const wire::CmMessage& message, State next,
                             Duration limit);
    void send_receipt(const Connection& connection, wire::CmAnswered answered);
    void refuse_lookup(const Path& back, const wire::CmMessage& request, wire::LookupStatus status);
    void refuse(const Path& back, const wire::CmMessage& message, wire::RejectReason reason);
    PeerExtensions extensions_in(const Connection& connection, const wire::CmMessage& theirs) const;
    void report(const Connection& connection, CmEvent::Kind kind, const wire::CmMessage& message = {}) const;
    void end(const Connection& connection, CmEvent::Kind kind, const wire::CmMessage& message = {});

    void transmit(const Path& path, const wire::CmMessage& message);

    Objects& device_;
    Datapath& nic_;
    Psn management_psn_;
    Random random_;
    std::uint32_t id_salt_;
    unsigned lane_bits_;
    SlotTable<Connection> connections_{0, 1U << slot_bits};
    TimerQueue timers_;
    std::map<std::uint64_t, CmChannel*> listeners_;
    CmChannel* other_services_ = nullptr;
    /// The connections that peers asked for, by their address and id.
    std::map<std::pair<wire::IpAddress, ConnectionId>, ConnectionId> requested_;
};

}  // namespace spindrift::rnic
