// What a congestion control hears, and what it says. schemes/list.cpp lists them.
#pragma once

#include <optional>

#include "common/core/units.hpp"
#include "common/scheme/registry.hpp"
#include "common/scheme/scenario.hpp"

namespace spindrift::rnic::congestion {

struct Setup {
    Rate line_rate;
    /// `rnic.round_trip`: the longest, without queues.
    Duration round_trip;
    /// The payload of a full packet.
    std::uint32_t path_mtu = 0;

    /// The bytes that fill the longest path.
    double bdp() const { return static_cast<double>(line_rate.bytes_in(round_trip).count); }
};

/// The QP has sent a request or a READ response.
struct Sent {
    Time now;
    /// With all that it takes on the link.
    std::uint32_t link_bytes = 0;
    bool is_resend = false;
};

/// The peer has acknowledged more requests.
struct Acked {
    Time now;
    /// Their payload. A READ counts when all of it has come.
    std::uint64_t bytes = 0;
    /// The payload that is still in flight.
    std::uint64_t bytes_in_flight = 0;
    /// From the newest of them leaving the port until now. Empty after a resend, and for a READ.
    std::optional<Duration> rtt;
    /// A switch marked one of them with CE.
    bool is_marked = false;
    /// A packet that was sent after the last round ended is among them, so about one RTT has passed.
    bool ends_round = false;
};

struct Lost {
    enum class Cause : std::uint8_t { nak, timeout };

    Time now;
    Cause cause = Cause::nak;
    /// The QP's recovery scheme is that of a NIC which takes a NAK as it takes a CNP.
    bool counts_as_cnp = false;
};

struct Pace {
    /// Of all that its frames take on the link.
    double bits_per_second = 0;
    /// When that may change if nothing more is heard.
    Time until = Time::never();
};

/// Each RNIC has one object of each scheme in use, and a `State` for each QP. A scheme has no timers: it
/// catches a state up with the time when it is asked. It may have what common/scheme/plugin.hpp lists, and
/// any of:
///
///     State start()                               for a new QP, in place of `State{}`
///     void on_sent(State&, const Sent&)
///     void on_acked(State&, const Acked&)
///     void on_lost(State&, const Lost&)
///     void on_cnp(State&, Time now)
///     std::optional<Pace> rate(State&, Time now)  empty for the line rate
///     double window(State&)                       a request leaves while fewer payload bytes are in flight
///     Duration cnp_interval()                     a receiver answers marks with CNPs, at most this often
///
/// One without `on_sent`, `on_acked` and `window` costs a QP nothing from when `rate` is empty until its next
/// loss or CNP.
template <typename T>
concept Scheme = std::semiregular<typename T::State>;

/// A scheme with the states of its QPs, by their slots.
class AnyControl : public scheme::Instance {
public:
    virtual void start(std::uint32_t slot) = 0;
    virtual void on_sent(std::uint32_t slot, const Sent& sent) = 0;
    virtual void on_acked(std::uint32_t slot, const Acked& acked) = 0;
    virtual void on_lost(std::uint32_t slot, const Lost& lost) = 0;
    /// False if the scheme does not listen to CNPs.
    virtual bool on_cnp(std::uint32_t slot, Time now) = 0;
    virtual std::optional<Pace> rate(std::uint32_t slot, Time now) = 0;
    virtual std::optional<double> window(std::uint32_t slot) = 0;
    virtual std::optional<Duration> cnp_interval() = 0;
};

}  // namespace spindrift::rnic::congestion
