// The QPs that a destination ToR filters for. A BTH has no source QP, so requests name one QPN and their
// feedback another, and the two have to be paired: from CM, or from the traffic itself.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include "common/core/prefetch.hpp"
#include "common/core/random.hpp"
#include "common/core/timer_queue.hpp"
#include "common/wire/cm.hpp"
#include "switch/balance/schemes/themis/chains.hpp"
#include "switch/balance/schemes/themis/counters.hpp"
#include "switch/balance/schemes/themis/guesses.hpp"
#include "switch/balance/schemes/themis/receiver_view.hpp"
#include "switch/balance/schemes/themis/settings.hpp"

namespace spindrift::switching::themis {

/// The two addresses of a connection in one word: the host below this ToR, and the far one.
enum class Hosts : std::uint64_t {};

[[gnu::always_inline]] inline Hosts hosts_of(const wire::Frame& frame, bool is_from_host) {
    if (frame.is_ipv4()) [[likely]] {
        const auto both = wire::load<std::uint64_t>(&frame.ipv4().source);
        return Hosts{is_from_host ? std::rotl(both, 32) : both};
    }
    const auto fold = [](const wire::IpAddress& address) {
        return mix(mix(address.word(0)) ^ address.word(1));
    };
    const wire::Ipv6Header& ip = frame.ipv6();
    return Hosts{mix(fold(is_from_host ? ip.source : ip.destination)) ^
                 fold(is_from_host ? ip.destination : ip.source)};
}

/// The receiver's latest ACK or NAK, as it came in. A NAK of ours is made from it.
struct FeedbackSample {
    static constexpr std::size_t max_length = 96;

    std::array<std::byte, max_length> bytes;
    std::uint8_t length = 0;
    std::uint8_t priority = 0;
    bool is_elided = false;
    PortId port = 0;
};

struct alignas(64) Qp {
    using Key = std::uint64_t;

    Key request_key = 0;
    bool is_timer_set = false;
    /// It has READ responses or atomic results, which no ACK may overtake.
    bool has_fetches = false;
    /// Its receiver reports its holes, so a plain NAK of its own, or of ours, sends the sender all the way
    /// back.
    bool recovers_alone = false;
    std::uint16_t ack_turn = 0;
    ReceiverView view;

    std::optional<Key> feedback_key;
    Hosts hosts{};
    /// Of its requests, as their sender gave them.
    std::uint16_t source_port = 0;
    std::uint8_t dscp = 0;
    bool is_candidate = false;
    /// CM's id for it, if that is where it was learnt from.
    std::optional<std::uint32_t> connection;
    FeedbackSample sample;
};

class QpTable {
public:
    using Id = Chains::Id;
    static constexpr Id none = Chains::none;

    QpTable(const Settings& settings, Counters& counters);

    [[gnu::always_inline]] static Qp::Key request_key(Hosts hosts, wire::Qpn qpn) {
        return key(hosts, qpn << 1);
    }
    [[gnu::always_inline]] static Qp::Key feedback_key(Hosts hosts, wire::Qpn qpn) {
        return key(hosts, qpn << 1 | 1);
    }

    [[gnu::always_inline]] Id find(Qp::Key key) const {
        const auto found = ids_.find(key);
        return found != ids_.end() ? found->second : none;
    }
    /// They know both kinds of key. Their QP exists, once the table has ever held one.
    const Guesses& guesses() const { return guesses_; }
    [[gnu::always_inline]] Id confirm(Qp::Key request, Id guessed) {
        if (qps_[guessed].request_key == request) [[likely]] {
            return guessed;
        }
        return correct_guess(request);
    }
    Id find_by_feedback(Qp::Key key) {
        const Id guessed = guesses_.of(key);
        return has_ever_held_one() && qps_[guessed].feedback_key == key ? guessed : correct_guess(key);
    }
    bool has_ever_held_one() const { return !qps_.empty(); }

    /// Adding a QP moves the others.
    Qp& operator[](Id id) { return qps_[id]; }

    /// The two cache lines that a request touches.
    [[gnu::always_inline]] void prefetch(Id id) const { spindrift::prefetch<Qp, 2 * cache_line>(qps_[id]); }
    bool is_beyond_cache() const { return qps_.size() > 2048; }

    /// `none` if the table is full.
    Id add(Time now, Hosts hosts, wire::Qpn receiver);
    /// Offers a QP that has seen its first request for pairing, unless CM has done that.
    void offer(Id id, std::uint16_t source_port, std::uint8_t dscp);
    /// The one QP that this feedback can belong to, or `none`.
    Id pair(Time now, Hosts hosts, const wire::Frame& feedback, Psn expected);
    /// Its feedback makes no sense for its requests.
    void unpair(Id id);
    void on_cm(Time now, Hosts hosts, const wire::CmMessage& message, bool is_from_host);

    void age(Time now);
    Time next_ageing() const { return ageing_timers_.next_deadline(); }
    void list_hot(HotLines& hot) const;

private:
    /// A CM request whose reply has not passed yet.
    struct Handshake {
        std::uint64_t key = 0;
        wire::Qpn qpn = 0;
    };

    [[gnu::always_inline]] static Qp::Key key(Hosts hosts, std::uint64_t rest) {
        return mix(static_cast<std::uint64_t>(hosts) * 0x9e3779b97f4a7c15 + rest);
    }

    Id correct_guess(Qp::Key key);
    void connect(Time now, Hosts hosts, wire::Qpn receiver, wire::Qpn sender, std::uint32_t connection);
    void set_feedback(Id id, Qp::Key key);
    void withdraw(Id id);
    void forget_feedback(Id id);
    /// Takes `none` too.
    void remove(Id id);

    boost::unordered_flat_map<Qp::Key, Id, Unhashed> ids_;
    HugeVector<Qp> qps_;
    Guesses guesses_;
    std::vector<Id> free_;
    Chains by_source_port_;
    Chains by_hosts_;
    std::vector<Handshake> handshakes_;
    TimerQueue ageing_timers_;
    std::uint32_t capacity_;
    Duration ageing_;
    /// Until then, feedback may belong to a QP that found no room.
    Time incomplete_until_;
    Counters& counters_;
};

}  // namespace spindrift::switching::themis
