// What a congestion control hears, and what it says. schemes/list.cpp lists them.
#pragma once

#include <optional>

#include "common/core/units.hpp"
#include "common/net/telemetry.hpp"
#include "common/scheme/scenario.hpp"
#include "rnic_emu/config/registries.hpp"

namespace spindrift::rnic::congestion {

struct Pace {
    /// Of all that its frames take on the link.
    double bits_per_second = 0;
    /// When that may change if nothing more is heard.
    Time until = Time::never();
};

struct Setup {
    Rate line_rate;
    /// `rnic.round_trip`: the longest, without queues.
    Duration round_trip;
    /// The payload of a full packet.
    std::uint32_t path_mtu = 0;
    /// Switches trim the packets that find a queue full.
    bool is_trimmed = false;

    double bits_per_second() const { return static_cast<double>(line_rate.bits_per_second); }
    /// The bytes that fill the longest path.
    double bdp() const { return static_cast<double>(line_rate.bytes_in(round_trip).count); }

    /// A rate that was given, or else this share of the line rate. In bits a second, and at most the line
    /// rate.
    double given_or_share(std::optional<Rate> given, double share) const {
        return std::min(given ? static_cast<double>(given->bits_per_second) : share * bits_per_second(),
                        bits_per_second());
    }
    /// What a rate keeps in flight on the longest path.
    double window_for(double rate) const { return rate / 8 * round_trip.seconds(); }
    std::optional<Pace> pace_for(double rate) const {
        return rate < bits_per_second() ? std::optional{Pace{rate}} : std::nullopt;
    }
};

/// The QP has sent a request or a READ response.
struct Sent {
    Time now;
    /// With all that it takes on the link.
    std::uint32_t link_bytes = 0;
    bool is_resend = false;
};

/// A receipt has come for a request or a READ response. An ACK stands in for receipts that were lost.
struct Acked {
    Time now;
    /// The payload that this shows to have arrived.
    std::uint64_t bytes = 0;
    /// The payload that is still in flight.
    std::uint64_t bytes_in_flight = 0;
    /// From the packet leaving the port until now. Empty if it is not known which packet that was.
    std::optional<Duration> rtt;
    /// A switch marked it with CE.
    bool is_marked = false;
    /// It was sent after the last round ended, so about one RTT has passed.
    bool ends_round = false;
    /// The routers that it crossed.
    std::uint8_t hops = 0;
    /// Null unless the scheme `needs` it.
    const wire::Telemetry* telemetry = nullptr;
};

struct Lost {
    enum class Cause : std::uint8_t { nak, timeout, trim };

    Time now;
    Cause cause = Cause::nak;
    /// It is a trim, or a NAK to a NIC whose recovery scheme takes that as it takes a CNP.
    bool counts_as_cnp = false;
    /// The packet's payload, where the loss of one packet is known.
    std::uint32_t bytes = 0;
    std::uint64_t bytes_in_flight = 0;
    /// Of a trimmed packet's header.
    std::optional<Duration> rtt;
    /// Of a timeout: only `rnic.receipt_timeout` has passed, and not yet the QP's own.
    bool is_early = false;
};

/// Our own rule for a scheme whose paper knows only lossless fabrics. A queue that trims is too short to show
/// in its signal, so a trim halves its rate, once in a round trip.
class TrimBrake {
public:
    double factor(const Lost& lost) {
        if (lost.cause != Lost::Cause::trim || lost.now < last_ + *lost.rtt) {
            return 1;
        }
        last_ = lost.now;
        return 0.5;
    }

private:
    Time last_;
};

/// Each RNIC has one object of each scheme in use, and a `State` for each QP. A scheme has no timers: it
/// catches a state up with the time when it is asked. It may have what common/scheme/plugin.hpp lists, and
/// any of:
///
///     static constexpr Needs needs
///     State start()                               for a new QP, in place of `State{}`
///     void on_sent(State&, const Sent&)
///     void on_acked(State&, const Acked&)
///     void on_lost(State&, const Lost&)
///     void on_cnp(State&, Time now)
///     std::optional<Pace> rate(State&, Time now)  empty for the line rate
///     double window(State&)                       a packet leaves while fewer payload bytes are in flight
///     Duration cnp_interval()                     a receiver answers marks with CNPs, at most this often
///
/// One with `on_sent`, `on_acked` or `window` needs a peer that sends receipts. Any other costs a QP nothing
/// from when `rate` is empty until its next loss or CNP.
template <typename T>
concept Scheme =
    std::semiregular<typename T::State> && !requires { &T::next; };  // That is an entropy scheme.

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
