#include "rnic_emu/recovery/schemes/irn.hpp"

#include <utility>

#include "common/config/section.hpp"
#include "rnic_emu/qp/queue_pair.hpp"

namespace spindrift::rnic::recovery {
namespace {

using wire::SackEth;

constexpr std::uint64_t few_packets = 3;
/// After so many without progress the ACK timeout takes over, which can fail the QP.
constexpr std::uint32_t max_timeouts = 8;

std::uint32_t bitmap_for(std::uint32_t packets) {
    return std::bit_ceil(std::clamp(packets, Bitmaps::word_bits, Bitmaps::max_packets));
}

}  // namespace

// Nothing caps a READ's responses, so their bitmap also has to span the round trip of asking again.
Irn::Irn(const Settings& settings, const Sizing& sizing)
    : settings_(settings),
      window_(settings.window.value_or(bitmap_for(sizing.packets_per_round_trip))),
      bitmaps_({bitmap_for(window_), 2 * bitmap_for(window_), bitmap_for(window_)}) {}

Footprint Irn::footprint() const {
    return bitmaps_.footprint(keeps_holes_in_host());
}

void Irn::on_early_request(QueuePair& qp, Psn old_end, Psn psn, std::uint32_t /*count*/) {
    triggers_.resize(std::max<std::size_t>(triggers_.size(), qp.slot() + 1));
    Triggers& triggers = triggers_[qp.slot()];
    const std::int32_t ahead = psn - triggers.newest;
    const bool is_new_gap = old_end == qp.responder.expected_psn;
    if (is_new_gap || triggers.arrived == 0 || ahead >= std::int32_t{SackEth::span}) {
        triggers = {psn, 1};
    } else if (ahead > 0) {
        triggers = {psn, triggers.arrived << ahead | 1};
    } else if (-ahead < std::int32_t{SackEth::span}) {
        triggers.arrived |= std::uint64_t{1} << -ahead;
    }
}

std::optional<SackEth> Irn::report(QueuePair& qp) {
    if (qp.slot() >= triggers_.size()) {
        return std::nullopt;
    }
    Triggers& triggers = triggers_[qp.slot()];
    const std::uint64_t arrived = std::exchange(triggers.arrived, 0);
    if (arrived == 0 || triggers.newest - qp.responder.expected_psn <= 0) {
        return std::nullopt;
    }
    return SackEth::make(triggers.newest, arrived, 0);
}

Room Irn::on_report(QueuePair& qp, Psn expected, const SackEth& sack) {
    const Bitmaps::View holes = bitmaps_.holes(qp, Gap::reported);
    if (sack.newest() - holes.end() >= 0) {
        holes.extend(expected, sack.newest(), 1);
    }
    for (std::uint64_t rest = sack.arrived.get(); rest != 0; rest &= rest - 1) {
        if (const Psn psn = sack.newest() - std::countr_zero(rest);
            psn - expected > 0 && holes.end() - psn > 0) {
            holes.fill(psn);
        }
    }
    if (holes.cursor() = holes.next_missing(holes.cursor()); holes.cursor() != holes.end()) {
        qp.recovery.repairs.add(Repair::holes);
    }
    return Room::enough;
}

std::optional<Psn> Irn::next_resend(QueuePair& qp, Psn /*expected*/) {
    const Bitmaps::View holes = bitmaps_.holes(qp, Gap::reported);
    const Psn psn = holes.next_missing(holes.cursor());
    if (psn == holes.end()) {
        return std::nullopt;
    }
    holes.cursor() = psn + 1;
    return psn;
}

/// A timeout resends the oldest packet, and every hole below a packet that is known to have arrived.
Reaction Irn::on_silence(QueuePair& qp, const Silence& silence) {
    const bool has_many = silence.packets_in_flight > few_packets;
    if (silence.earlier_ones == 0 && has_many && settings_.high_timeout > settings_.low_timeout) {
        return {.wait = settings_.high_timeout - settings_.low_timeout};
    }
    const Psn oldest{qp.requester.acknowledged};
    const bool lacks_responses = qp.recovery.gaps.has(Gap::responses);
    const bool has_holes = lacks_responses || qp.recovery.gaps.has(Gap::reported);
    if (has_holes) {
        const Bitmaps::View holes = bitmaps_.holes(qp, lacks_responses ? Gap::responses : Gap::reported);
        holes.cursor() = lacks_responses ? oldest : oldest + 1;
        qp.recovery.repairs.add(Repair::holes);
    }
    if (!lacks_responses) {
        qp.recovery.repairs.add(Repair::oldest);
    }
    const Duration timeout = has_many ? settings_.high_timeout : settings_.low_timeout;
    return {Reaction::Kind::timeout,
            silence.earlier_ones < max_timeouts ? std::optional{timeout} : std::nullopt, timeout};
}

void describe(config::Section& section, Irn::Settings& settings) {
    section.key("bitmaps", settings.bitmaps,
                "Where the bitmaps are. In the host, finding the next hole costs `rnic.pcie_round_trip`.");
    section.key("window", settings.window,
                "The most packets that a QP has in flight, which its bitmaps span.",
                {.min = 1, .max = Bitmaps::max_packets, .unset = "the BDP, rounded up to a power of two"});
    section.key("low_timeout", settings.low_timeout, "The timeout with at most three packets in flight.",
                {.min = microseconds(1), .max = seconds(60)});
    section.key("high_timeout", settings.high_timeout, "The timeout with more.",
                {.min = microseconds(1), .max = seconds(60)});
}

}  // namespace spindrift::rnic::recovery
