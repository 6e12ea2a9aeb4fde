#include "rnic_emu/congestion/regulator.hpp"

#include <utility>

namespace spindrift::rnic::congestion {
namespace {

using Pacing = QueuePair::Pacing;

/// Whatever a scheme says, time must move on and a QP must go on.
constexpr double least_bits_per_second = 1000;
constexpr Duration least_wait{1};

}  // namespace

Regulator::Regulator(const Settings& settings, std::span<const TrafficClass> classes, Rate line_rate,
                     Duration slack)
    : slack_(slack), line_rate_(line_rate) {
    for (const Profile& profile : settings.profiles(classes)) {
        const std::uint8_t own = find_or_add(*profile.control, profile.is_trimmed, settings);
        profile.enter(choice_of_dscp_, {own, profile.control->follows_packets
                                                 ? find_or_add(kinds().all().front(), false, settings)
                                                 : own});
    }
}

std::uint8_t Regulator::find_or_add(const Kind& kind, bool is_trimmed, const Settings& settings) {
    const auto is_it = [&](const Use& use) { return use.kind == &kind && use.is_trimmed == is_trimmed; };
    const auto index = static_cast<std::uint8_t>(std::ranges::find_if(in_use_, is_it) - in_use_.begin());
    if (index == in_use_.size()) {
        build(in_use_.emplace_back(Use{&kind, is_trimmed}), settings);
    }
    return index;
}

void Regulator::build(Use& use, const Settings& settings) const {
    use.control = use.kind->make(settings.schemes,
                                 {line_rate_, settings.round_trip.value_or(Settings::software_round_trip),
                                  settings.path_mtu, use.is_trimmed});
    use.cnp_interval = use.control->cnp_interval();
    for (std::uint32_t slot = 0; slot < flows_.size(); ++slot) {
        use.control->start(slot);
    }
}

void Regulator::set_line_rate(const Settings& settings, Rate line_rate) {
    if (std::exchange(line_rate_, line_rate) == line_rate) {
        return;
    }
    earlier_counts_ = scheme_counts();
    for (Use& use : in_use_) {
        build(use, settings);
    }
}

void Regulator::attach(Time now, QueuePair& qp, std::uint8_t traffic_class) {
    const Choice choice = choice_of_dscp_[traffic_class >> 2];
    qp.attributes.congestion_control = qp.attributes.has_receipts() ? choice.with_receipts : choice.without;
    flows_.resize(std::max<std::size_t>(flows_.size(), qp.slot() + 1));
    timers_.resize(qp.slot() + 1);
    use_of(qp).control->start(qp.slot());
    flows_[qp.slot()] = {now};
    // A scheme without receipts may start below the line rate too.
    if (qp.attributes.receipts != Receipts::off || use_of(qp).control->rate(qp.slot(), now)) {
        follow(now, qp);
    }
}

void Regulator::forget(const QueuePair& qp) {
    if (qp.slot() < flows_.size()) {
        timers_.cancel(qp.slot());
        flows_[qp.slot()] = {};
    }
}

void Regulator::follow(Time now, QueuePair& qp) {
    Flow& flow = flows_[qp.slot()];
    if (qp.pacing == Pacing::free) {
        qp.pacing = Pacing::paced;
        flow.last_start = now;
        flow.owed_bytes = 0;
    }
    if (!qp.attributes.has_receipts()) {
        return;
    }
    // With nothing in flight no receipt would come, so any window lets one packet out.
    const auto bytes = static_cast<double>(qp.flight->bytes());
    const std::optional<double> window = use_of(qp).control->window(qp.slot());
    qp.is_window_full = window && bytes > 0 && bytes >= *window && qp.state != QpState::error;
    if (qp.flight->lost.empty() || qp.is_window_full) {
        qp.recovery.repairs.take(recovery::Repair::lost);
    } else {
        qp.recovery.repairs.add(recovery::Repair::lost);
    }
    // The rate may have risen, and the scheme need not say when.
    timers_.set(qp.slot(), qp.pacing == Pacing::waiting ? now : qp.flight->next_expiry());
}

void Regulator::on_cnp(Time now, QueuePair& qp) {
    if (use_of(qp).control->on_cnp(qp.slot(), now)) {
        follow(now, qp);
    }
}

void Regulator::on_lost(QueuePair& qp, Lost lost) {
    const Sequence hole = qp.requester.acknowledged;
    const bool is_nak = lost.cause == Lost::Cause::nak;
    if (is_nak && lost.bytes == 0 && qp.attributes.resends == Resends::reported &&
        std::exchange(flows_[qp.slot()].last_hole, hole) == hole) {
        return;
    }
    lost.counts_as_cnp = (is_nak && qp.attributes.slows_down_on_nak) || lost.cause == Lost::Cause::trim;
    lost.bytes_in_flight = qp.flight ? qp.flight->bytes() : 0;
    use_of(qp).control->on_lost(qp.slot(), lost);
    follow(lost.now, qp);
}

void Regulator::on_acked(QueuePair& qp, Acked acked) {
    acked.bytes_in_flight = qp.flight->bytes();
    use_of(qp).control->on_acked(qp.slot(), acked);
    follow(acked.now, qp);
}

bool Regulator::admits(Time now, QueuePair& qp) {
    assert(qp.is_paced());
    Flow& flow = flows_[qp.slot()];
    const std::optional<Pace> pace = use_of(qp).control->rate(qp.slot(), now);
    Time due = now;
    if (pace) {
        const double rate = std::max(least_bits_per_second, pace->bits_per_second);
        due = flow.last_start +
              Duration{static_cast<std::int64_t>(flow.owed_bytes * 8.0 * Duration::ticks_per_second / rate)};
        // Our own rule. A slower pace would use up our retries, and those of a peer that waits for a READ.
        if (qp.attributes.has_receipts() && qp.attributes.ack_timeout > Duration{}) {
            due = std::min(due, flow.last_start + qp.attributes.ack_timeout / 2);
        }
    } else if (qp.attributes.receipts == Receipts::off && qp.pacing == Pacing::paced) {
        qp.pacing = Pacing::free;
    }
    if (due > now) {
        qp.pacing = Pacing::waiting;
        timers_.set(qp.slot(), std::clamp(pace->until, now + least_wait, due));
        return false;
    }
    flow.last_start = due + std::max(now - due - slack_, Duration{});
    flow.owed_bytes = 0;
    return true;
}

void Regulator::on_sent(Time now, QueuePair& qp, std::uint32_t frame_length, bool is_resend) {
    Flow& flow = flows_[qp.slot()];
    flow.owed_bytes = wire::link_bytes(frame_length);
    if (qp.attributes.has_receipts()) {
        use_of(qp).control->on_sent(qp.slot(), {now, flow.owed_bytes, is_resend});
        follow(now, qp);
    }
}

void Regulator::list_hot(HotLines& hot) const {
    hot.add(timers_);
    // Until a QP is paced, none of this is read.
    if (next_due() != Time::never()) {
        hot.add_elements(in_use_);
        hot.add_elements(flows_);
        timers_.list_hot(hot);
        for (const Use& use : in_use_) {
            use.control->list_hot(hot);
        }
    }
}

Counts Regulator::scheme_counts() const {
    Counts counts = earlier_counts_;
    for (const Use& use : in_use_) {
        merge_counts(counts, use.control->counts());
    }
    return counts;
}

}  // namespace spindrift::rnic::congestion
