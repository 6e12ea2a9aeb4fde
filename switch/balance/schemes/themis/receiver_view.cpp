#include "switch/balance/schemes/themis/receiver_view.hpp"

#include <algorithm>
#include <utility>

#include "switch/queueing/context.hpp"

namespace spindrift::switching::themis {
namespace {

/// After so many for one PSN, it is left to the sender's own timeout.
constexpr std::uint8_t max_tries = 6;
constexpr std::int32_t packets_to_forget_a_loss = 4096;

}  // namespace

void ReceiverView::start(Psn first, std::uint32_t lanes, std::uint32_t window) {
    lane_count_ = lanes;
    word_mask_ = window / word_bits - 1;
    restart(first);
}

void ReceiverView::reset() {
    ReceiverView fresh;
    fresh.seen_.swap(seen_);
    *this = std::move(fresh);
}

void ReceiverView::restart(Psn first) {
    const Psn long_ago = first - static_cast<std::uint32_t>(reach());
    seen_.assign(word_mask_ + 1, 0);
    newest_word_ = 0;
    lanes_.assign(lane_count_, {long_ago, no_port, 0});
    newest_ = first - 1;
    awaited_ = newest_late_ = long_ago;
    stage_ = Stage::flowing;
    is_within_message_ = has_expected_ = false;
}

bool ReceiverView::has_seen(Psn psn) const {
    const std::int32_t age = newest_ - psn;
    return age >= 0 && age < reach() &&
           ((is_in_newest_word(psn) ? newest_word_ : seen_[index_of(psn)]) & bit_of(psn)) != 0;
}

void ReceiverView::on_unusual_request(Time time, PortId ingress, const wire::Bth& bth) {
    const Psn psn = bth.psn();
    const std::int32_t ahead = psn - newest_;
    if (std::abs(ahead) >= reach()) {
        // A long READ, a sender that went far back, or a QPN that is used anew.
        restart(psn);
    }
    if (psn - newest_ > 0) {
        if (!is_in_newest_word(psn)) {
            close_word();
        }
        for (Psn word = newest_ + (word_bits - newest_.value() % word_bits); psn - word >= 0;
             word += word_bits) {
            seen_[index_of(word)] = 0;
        }
        note_newest(time, bth);
        note_on_lane(psn, ingress);
    } else if (!has_seen(psn)) {
        newest_late_ = psn - newest_late_ > 0 || newest_ - newest_late_ < 0 ? psn : newest_late_;
        if (is_in_newest_word(psn)) {
            newest_word_ |= bit_of(psn);
        } else {
            seen_[index_of(psn)] |= bit_of(psn);
        }
        note_on_lane(psn, ingress);
    }
}

void ReceiverView::note_unrest(Lane& lane, Psn psn, PortId ingress) const {
    if (psn - lane.newest <= 0) {
        const bool is_resend = stage_ == Stage::asked && psn == expected_;
        lane.unsettled = is_resend ? lane.unsettled : settling_packets;
        return;
    }
    if (lane.port == ingress) {
        --lane.unsettled;
    } else if (lane.port != no_port) {
        lane.unsettled = settling_packets;
    }
    lane.port = ingress;
    lane.newest = psn;
}

/// Packets of one lane keep their order. A lane that moves between paths does not, and then the proof is a
/// later packet on every lane, and so on every path.
bool ReceiverView::has_been_overtaken() const {
    const auto is_past = [&](const Lane& lane) { return lane.newest - expected_ > 0; };
    const Lane& own = lanes_[expected_.value() % lane_count_];
    return is_past(own) && (own.unsettled == 0 || std::ranges::all_of(lanes_, is_past));
}

bool ReceiverView::follow_up(Time time, Psn psn) {
    if (psn != expected_) {
        return stage_ == Stage::blocked && has_been_overtaken();
    }
    if (stage_ == Stage::blocked || stage_ == Stage::asked) {
        longest_wait_ = std::max(time - since_, longest_wait_ - Duration{longest_wait_.ticks / 64});
        was_repair_last_ = stage_ == Stage::asked;
        has_lost_ |= stage_ == Stage::asked;
        last_lost_ = stage_ == Stage::asked ? psn : last_lost_;
        stage_ = Stage::passed;
        since_ = time;
    }
    return false;
}

bool ReceiverView::advance(Time now, Psn expected) {
    if (has_expected_ && expected - expected_ <= 0) {
        return false;
    }
    has_expected_ = true;
    expected_ = expected;
    stage_ = Stage::flowing;
    since_ = now;
    tries_ = 0;
    has_naked_ = false;
    has_lost_ &= expected - last_lost_ < packets_to_forget_a_loss;
    // PSNs can be compared only while they are near each other.
    const Psn before = expected - 1;
    awaited_ = awaited_ - before < 0 ? before : awaited_;
    newest_late_ = newest_late_ - before < 0 ? before : newest_late_;
    return true;
}

/// A receiver NAKs only when a packet arrives. If none has followed the resend, it will not NAK its next
/// hole.
bool ReceiverView::on_ack(Time now, Psn expected) {
    const bool answers_repair = was_repair_last_ && stage_ == Stage::passed;
    return advance(now, expected) && answers_repair && (has_seen(expected) || has_been_overtaken());
}

bool ReceiverView::on_nak(Time now, Psn expected) {
    advance(now, expected);
    if (expected != expected_ || stage_ == Stage::kept_out) {
        return true;
    }
    if (!std::exchange(has_naked_, true) && stage_ != Stage::flowing) {
        return false;  // We have asked already.
    }
    // One that went down before all later ones, and is still missed, was lost on the last hop.
    const bool has_passed = has_seen(expected);
    const bool is_lost =
        has_passed ? expected - newest_late_ > 0 : newest_ - expected < 0 || has_been_overtaken();
    if (is_lost) {
        on_asked(now);
    } else if (stage_ == Stage::flowing) {
        stage_ = has_passed ? Stage::passed : Stage::blocked;
        since_ = has_passed ? std::max(now, last_request_) : now;
    }
    return is_lost;
}

void ReceiverView::keep_out(Time now, Psn expected) {
    advance(now, expected);
    stage_ = Stage::kept_out;
}

void ReceiverView::on_asked(Time now) {
    stage_ = Stage::asked;
    since_ = now;
    ++tries_;
}

bool ReceiverView::is_plausible(Psn expected) const {
    const std::int32_t age = newest_ - expected;
    return has_started() && age >= -1 && age < reach();
}

/// Unless a QP has lately lost a packet, a wait must be very long before it counts as a loss.
Time ReceiverView::deadline(Duration timeout, Duration longest_turn) const {
    if (!has_expected_ || stage_ == Stage::kept_out || tries_ >= max_tries) {
        return Time::never();
    }
    // After a loss, three times as long as this QP's missing packets have taken to come.
    const Duration learnt = std::max(longest_wait_ * 3, Duration{timeout.ticks / 64}) * (1 << tries_ / 2);
    const Duration patience = has_lost_ ? std::min(learnt, timeout) : timeout;
    if (stage_ != Stage::flowing) {
        return since_ + patience;
    }
    if (awaited_ - expected_ >= 0 || (newest_ - expected_ > 0 && !has_seen(expected_))) {
        return last_heard() + patience;
    }
    // The rest of the message may be lost, or its sender may be slow.
    return is_within_message_
               ? last_heard() +
                     std::max(patience, spacing_ > Duration{} ? spacing_ * 4 : timeout + longest_turn)
               : Time::never();
}

}  // namespace spindrift::switching::themis
