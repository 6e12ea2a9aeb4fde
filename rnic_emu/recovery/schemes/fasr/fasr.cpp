// A requester notices a lost resend by order alone. Its notes say that the holes below `fenced_below` were
// all resent before the new packet `fence` was sent. Once that has arrived, those still missing are overdue,
// and `mask` holds the ones to send again, among the 64 PSNs before `again_end`.
#include "rnic_emu/recovery/schemes/fasr/fasr.hpp"

#include "common/config/section.hpp"
#include "rnic_emu/qp/queue_pair.hpp"

namespace spindrift::rnic::recovery {
namespace {

using wire::SackEth;
using Notes = SharedPools::Notes;
using View = SharedPools::View;

constexpr std::uint32_t max_probes = 3;

/// What lies between the last report and this one's mask is taken to be like the oldest packet in the mask.
/// A hole that this overlooks is found when it is the first.
Room enter_news(const View& holes, Psn expected, const SackEth& sack) {
    const Psn end = sack.newest() + 1;
    if (end - holes.end() <= 0) {
        return Room::enough;
    }
    const auto news = static_cast<std::uint32_t>(end - holes.end());
    const std::uint32_t visible = std::min(news, SackEth::span);
    std::uint64_t bits = sack.arrived.get() << (SackEth::span - visible);
    if (std::countl_one(bits) > 0) {
        holes.extend(expected, holes.end(), news - visible);
    }
    for (Psn psn = end - visible; bits != 0;) {
        const int missing = std::countl_zero(bits);
        const int arrived = std::countl_one(bits << missing);
        if (holes.extend(expected, psn + missing, arrived) == Room::exhausted) {
            return Room::exhausted;
        }
        psn += missing + arrived;
        bits = shifted(bits, missing + arrived);
    }
    return Room::enough;
}

void set_fence(const View& holes, const QueuePair& qp) {
    holes.notes().fence = Psn{qp.requester.sent};
    holes.notes().fenced_below = holes.cursor();
}

void find_lost_resends(const View& holes, const QueuePair& qp, Psn expected, const SackEth& sack) {
    Notes& notes = holes.notes();
    if (sack.newest() - notes.fence >= 0) {
        notes.overdue_below = later_of(notes.overdue_below, notes.fenced_below);
        set_fence(holes, qp);
    }
    const std::int32_t overdue = std::min<std::int32_t>(notes.overdue_below - expected, SackEth::span);
    const bool is_last_round_over = expected - notes.again_end >= 0 || sack.newest() - notes.again_fence >= 0;
    if (overdue > 0 && notes.mask == 0 && is_last_round_over) {
        notes.again_end = expected + overdue;
        notes.mask = sack.missing.get() << (SackEth::span - overdue);
    }
    // A gap can stay open for longer than PSNs can be compared.
    notes.overdue_below = later_of(notes.overdue_below, expected);
    notes.again_fence = later_of(notes.again_fence, expected);
    notes.again_end = notes.mask == 0 ? later_of(notes.again_end, expected) : notes.again_end;
}

/// A gap lasts about a round trip, so as many are open as a round trip has losses: this allows for one in
/// eight. Under spraying a gap stays open for as long as packets are late, and nearly every busy QP has one.
SharedPools::Size pool_size(const Fasr::Settings& settings, const Sizing& sizing, bool is_sprayed) {
    constexpr std::uint32_t most = SharedPools::max_entries;
    const std::uint32_t packets = std::min(sizing.packets_per_round_trip, most * 8);
    const std::uint32_t gaps = is_sprayed ? std::max(packets * 2, 1024U) : std::max(packets / 8, 64U);
    const std::uint32_t blocks = is_sprayed ? std::max(packets * 4, 4096U) : std::max(packets / 4, 256U);
    return {settings.records.value_or(std::min(gaps, most)),
            settings.blocks.value_or(std::min(blocks, most))};
}

}  // namespace

void Fasr::fit(Settings& settings, scheme::Scenario& scenario) {
    if (const scheme::Scenario::Facts facts = scenario.facts();
        facts.is_sprayed && !settings.first_reorder_wait) {
        settings.first_reorder_wait = nanoseconds(std::min(facts.round_trip * 4, seconds(60)).nanoseconds());
    }
}

Fasr::Fasr(const Settings& settings, const Sizing& sizing)
    : pools_(pool_size(settings, sizing, false), settings.lease),
      sprayed_size_(pool_size(settings, sizing, !sizing.has_chip_budget)),
      probe_timeout_(settings.probe_timeout.value_or(sizing.round_trip * 8)),
      wait_limits_{sizing.round_trip, settings.max_reorder_wait.value_or(sizing.round_trip * 64)} {
    const Duration first_wait =
        std::min(settings.first_reorder_wait.value_or(Duration{}), wait_limits_.longest);
    waits_.fill(ReorderWait{first_wait});
    if (first_wait > Duration{}) {
        pools_.grow(sprayed_size_);
    }
}

Footprint Fasr::footprint() const {
    Footprint footprint = pools_.footprint();
    // The learnt waits, and a timer for each record.
    footprint.shared += sizeof waits_ + pools_.record_count() * sizeof(Time);
    return footprint;
}

Room Fasr::on_report(QueuePair& qp, Psn expected, const SackEth& sack) {
    const View holes = pools_.holes(qp, Gap::reported);
    if (enter_news(holes, expected, sack) == Room::exhausted) {
        return Room::exhausted;
    }
    holes.cursor() = holes.next_missing(holes.cursor());
    find_lost_resends(holes, qp, expected, sack);
    if (holes.cursor() != holes.end() || holes.notes().mask != 0) {
        qp.recovery.repairs.add(Repair::holes);
    }
    return Room::enough;
}

std::optional<Psn> Fasr::next_resend(QueuePair& qp, Psn expected) {
    const View holes = pools_.holes(qp, Gap::reported);
    Notes& notes = holes.notes();
    while (notes.mask != 0) {
        const Psn psn = notes.again_end - SackEth::span + std::countr_zero(notes.mask);
        notes.mask &= notes.mask - 1;
        notes.again_fence = Psn{qp.requester.sent};
        if (psn - expected >= 0) {
            return psn;
        }
    }
    const Psn psn = holes.next_missing(holes.cursor());
    if (psn == holes.end()) {
        return std::nullopt;
    }
    holes.cursor() = psn + 1;
    // A fence that guards nothing, or that no packet has passed yet, can move up for free.
    if (notes.fenced_below - later_of(notes.overdue_below, expected) <= 0 ||
        notes.fence == Psn{qp.requester.sent}) {
        set_fence(holes, qp);
    }
    return psn;
}

/// Responses are asked for again in order, and served in order. So the first hole's was lost.
void Fasr::on_refetched(QueuePair& qp, Psn psn) {
    const View holes = pools_.holes(qp, Gap::responses);
    Psn& fence = holes.notes().again_fence;
    if (psn - later_of(fence, Psn{qp.requester.acknowledged}) >= 0 && holes.cursor() - psn > 0) {
        fence = holes.cursor();
        qp.recovery.repairs.add(Repair::oldest);
    }
}

/// Nothing follows a tail to reveal its loss.
Reaction Fasr::on_silence(QueuePair& qp, const Silence& silence) {
    if (!silence.suspects_loss) {
        return {};
    }
    Reaction reaction;
    if (silence.earlier_ones + 1 < max_probes) {
        reaction.wait = probe_timeout_ * (2 << silence.earlier_ones);
    }
    const bool lacks_responses = qp.recovery.gaps.has(Gap::responses);
    const bool has_holes = qp.recovery.gaps.has(Gap::reported);
    // New data will reveal a loss. A known hole does not wait for it, because it holds a record at each end.
    if (silence.has_more_to_send && !lacks_responses && !has_holes) {
        return reaction;
    }
    if (has_holes) {
        const View holes = pools_.holes(qp, Gap::reported);
        holes.notes().overdue_below = holes.cursor();
        holes.notes().again_fence = holes.end() - 1;
    }
    // If the last packet brought no answer, the responder may be discarding all that follows a gap.
    const bool tries_oldest = has_holes || lacks_responses || silence.earlier_ones % 2 == 1;
    qp.recovery.repairs.add(tries_oldest ? Repair::oldest : Repair::newest);
    reaction.kind = Reaction::Kind::probe;
    return reaction;
}

void describe(config::Section& section, Fasr::Settings& settings) {
    section.key("records", settings.records,
                "The recovery records. A QP takes one at each end while it has a hole, and uses go-back-N if "
                "there is none.",
                {.min = 0,
                 .max = SharedPools::max_entries,
                 .unset = "an eighth of the BDP's packets, at least 64; [more under "
                          "spraying](../explanations/fasr.md#late-or-lost)"});
    section.key("blocks", settings.blocks,
                "The bitmap blocks of 64 packets, for all but a QP's first run of holes.",
                {.min = 0,
                 .max = SharedPools::max_entries,
                 .unset = "a quarter of the BDP's packets, at least 256; more under spraying"});
    section.key(
        "probe_timeout", settings.probe_timeout,
        "How long a QP with nothing more to send waits before it repeats one packet, in a lossy class "
        "or once the RNIC has seen a loss. \"0s\" turns it off.",
        {.min = Duration{}, .max = seconds(60), .unset = "eight times `rnic.round_trip`"});
    section.key("first_reorder_wait", settings.first_reorder_wait,
                "How long it waits for a late packet before it has learnt how late they are.",
                {.min = Duration{},
                 .max = seconds(60),
                 .unset = "0s; in a scenario that sprays, four times `rnic.round_trip`"});
    section.key("max_reorder_wait", settings.max_reorder_wait,
                "The longest that it learns to wait for a late packet before it reports a loss. "
                "\"0s\" reports every hole at once.",
                {.min = Duration{}, .max = seconds(60), .unset = "64 times `rnic.round_trip`"});
    section.key("lease", settings.lease,
                "While a pool is empty, a QP that has had its record for one to two times this loses it.",
                {.min = microseconds(1), .max = seconds(60)});
}

}  // namespace spindrift::rnic::recovery
