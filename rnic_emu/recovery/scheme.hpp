// What a selective recovery scheme has to be. `schemes.hpp` lists them.
#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <tuple>

#include "common/core/time.hpp"
#include "common/wire/selective_ack.hpp"
#include "rnic_emu/recovery/gaps.hpp"

namespace spindrift::config {
class Section;
}

namespace spindrift::rnic {
struct QueuePair;
}

namespace spindrift::rnic::recovery {

/// What defaults follow from.
struct Sizing {
    Duration round_trip;
    std::uint32_t packets_per_round_trip;
};

/// In bytes.
struct Footprint {
    std::uint64_t shared = 0;
    std::uint64_t per_qp = 0;
    std::uint64_t per_qp_in_host = 0;
    /// What every QP uses even without a loss, and the most that all gaps have used at once.
    std::uint64_t idle_per_qp = 0;
    std::uint64_t peak_in_gaps = 0;
    /// Of `shared`, now.
    std::uint64_t taken = 0;
};

/// A QP has waited for an answer for as long as its scheme asked.
struct Silence {
    std::uint32_t earlier_ones;  ///< Since the last progress.
    std::uint64_t packets_in_flight;
    bool has_more_to_send;
    bool suspects_loss;
};

struct Reaction {
    enum class Kind : std::uint8_t { none, probe, timeout };

    /// Unless it is none, the scheme has added to the QP's repairs.
    Kind kind = Kind::none;
    /// Without it, the ACK timeout runs next.
    std::optional<Duration> wait;
    /// For a timeout: how long it was.
    Duration waited;
};

/// A gap that has kept shared memory for too long.
struct Squatter {
    QueuePair* qp;
    Gap gap;
};

/// What a scheme need not say for itself.
struct SchemeDefaults {
    /// It sends `SackEth`, so it needs a peer that agrees. Otherwise a plain NAK asks for one packet.
    static constexpr bool extends_wire = true;
    static constexpr bool places_last_packet_early = false;
    static constexpr bool slows_down_on_nak = false;
    /// A full reorder buffer ends a gap as an empty pool does. Otherwise the packet counts as lost.
    static constexpr bool goes_back_when_full = false;
    /// Packets behind a hole do not count against the window.
    static constexpr bool window_skips_holes = false;
    /// Its requests carry a `wire::Attempt`, by which a responder tells a late packet from a resent one.
    static constexpr bool marks_attempts = false;

    /// The most packets that a QP may have unacknowledged.
    static std::uint32_t window() { return Psn::half_space; }
    /// The first wait for an answer, if it is not the ACK timeout.
    static Duration early_timeout() { return {}; }
    static Reaction on_silence(QueuePair& /*qp*/, const Silence& /*silence*/) { return {}; }
    /// Whether finding the next hole takes a read across PCIe.
    static bool keeps_holes_in_host() { return false; }
    static std::optional<Squatter> find_squatter(Time /*now*/) { return std::nullopt; }

    /// `count` PSNs from `psn` have been entered in the `requests` gap, which ended at `old_end`.
    static void on_early_request(QueuePair& /*qp*/, Psn /*old_end*/, Psn /*psn*/, std::uint32_t /*count*/) {}
    /// A request has filled a hole.
    static void on_filled(Time /*now*/, QueuePair& /*qp*/, const wire::Bth& /*bth*/) {}
    /// If the newest holes may be packets that are only late: how long until `on_waited` is due.
    static std::optional<Duration> begin_wait(QueuePair& /*qp*/) { return std::nullopt; }
    static void on_waited(QueuePair& /*qp*/) {}
    /// Whether the gap has a hole that counts as lost; and one that no report has shown yet.
    static bool has_losses(QueuePair& /*qp*/) { return true; }
    static bool has_news(QueuePair& /*qp*/) { return false; }
    /// A response has filled a hole that was not the first.
    static void on_refetched(QueuePair& /*qp*/, Psn /*psn*/) {}
};

/// The transport calls a scheme only for a QP that has a gap, or is about to. One that extends the wire also
/// has `report(qp)` for the responder, and `on_report(qp, expected, sack)` and `next_resend(qp, expected)`
/// for the requester. Its `Settings` are `[rnic.NAME]`, and its `code` is what CM announces.
template <typename T>
concept Scheme = std::derived_from<T, SchemeDefaults> &&
                 std::constructible_from<T, const typename T::Settings&, const Sizing&> &&
                 requires(T scheme, QueuePair& qp, Gap gap, Psn base, Time now) {
                     { T::Settings::name } -> std::convertible_to<std::string_view>;
                     { T::code } -> std::convertible_to<std::uint32_t>;
                     { scheme.footprint() } -> std::same_as<Footprint>;
                     scheme.store().attach(qp);
                     scheme.store().detach(qp);
                     { scheme.store().open(now, qp, gap, base) } -> std::same_as<bool>;
                     scheme.store().close(qp, gap);
                     { scheme.store().holes(qp, gap) } -> Holes;
                 };

/// A scheme's place in the list. Go-back-N, which keeps nothing, comes before the others.
enum class SchemeId : std::uint8_t { go_back_n };

template <Scheme... All>
struct SchemeList {
    static constexpr std::array<std::string_view, 1 + sizeof...(All)> names{"gbn", All::Settings::name...};
    static constexpr std::array<std::uint32_t, 1 + sizeof...(All)> codes{0, All::code...};
    static constexpr std::array<bool, 1 + sizeof...(All)> marks_attempts{false, All::marks_attempts...};

    using Settings = std::tuple<typename All::Settings...>;
    /// Only those in use are made.
    using Instances = std::tuple<std::optional<All>...>;
};

}  // namespace spindrift::rnic::recovery
