// What a destination ToR knows of one QP's receiver: which packets it has passed down, and what the receiver
// has said it waits for. From these it tells a packet that is late from one that is lost.
#pragma once

#include <utility>
#include <vector>

#include <boost/container/small_vector.hpp>

#include "common/core/engine.hpp"
#include "common/core/hot_lines.hpp"
#include "common/wire/transport.hpp"
#include "switch/balance/schemes/themis/lane.hpp"

namespace spindrift::switching::themis {

using wire::Psn;

/// It only ever asks for the PSN that the receiver itself last named, so even a wrong view cannot acknowledge
/// what has not arrived.
class ReceiverView {
public:
    bool has_started() const { return lane_count_ != 0; }

    /// Comes before the first request. `window` is a power of two.
    void start(Psn first, std::uint32_t lanes, std::uint32_t window);
    std::size_t heap_bytes() const {
        return seen_.size() * sizeof(std::uint64_t) +
               (lanes_.size() > inline_lanes ? lanes_.size() * sizeof(Lane) : 0);
    }
    /// Forgets all, and keeps the ring's memory.
    void reset();
    void list_hot(HotLines& hot) const {
        hot.add_elements(std::span{lanes_.data(), lanes_.size() > inline_lanes ? lanes_.size() : 0});
    }

    /// What `on_request` will touch for this PSN, beyond the front of the view itself.
    [[gnu::always_inline]] void prefetch(Psn psn) {
        if (lane_count_ > lanes_in_front) {
            __builtin_prefetch(&lane_of(psn), 1);
        }
    }

    /// A request is queued for the last hop, which it takes at `time`. True if the sender must be asked now
    /// for the expected packet.
    [[gnu::always_inline]] bool on_request(Time time, PortId ingress, const wire::Bth& bth) {
        const Psn psn = bth.psn();
        const auto ahead = static_cast<std::uint32_t>(psn - newest_);
        if (ahead - 1 < word_bits) [[likely]] {
            if (psn.value() % word_bits < ahead) {
                close_word();
            }
            note_newest(time, bth);
            note_on_lane(psn, ingress);
        } else {
            on_unusual_request(time, ingress, bth);
        }
        last_request_ = time;
        was_repair_last_ = false;
        if (bth.ack_request() && psn - awaited_ > 0) {
            awaited_ = psn;
        }
        return stage_ != Stage::flowing && follow_up(time, psn);
    }

    /// The receiver has everything before `expected`. True as above.
    bool on_ack(Time now, Psn expected);
    /// Whether the NAK is to pass.
    bool on_nak(Time now, Psn expected);
    /// The receiver is busy with something that is not a loss.
    void on_activity(Time now) { since_ = now; }
    /// The receiver has refused the expected packet, or recovers by means of its own.
    void keep_out(Time now, Psn expected);

    /// Whether the receiver of these requests can be waiting for this PSN.
    bool is_plausible(Psn expected) const;
    /// Whether the sender learns anything from being told that all before `expected` has arrived.
    bool is_news(Psn expected) const {
        return has_expected_ ? expected - expected_ > 0 : has_seen(expected - 1);
    }
    Psn expected() const { return expected_; }

    /// When to ask for the expected packet if nothing more is heard: possibly never.
    /// `longest_turn` is how long a sender that serves many QPs in turn may take to come back to this one.
    Time deadline(Duration timeout, Duration longest_turn) const;
    void on_asked(Time now);

    Time last_heard() const { return std::max(since_, last_request_); }

private:
    static constexpr std::uint32_t word_bits = 64;
    /// How many packets in a row a lane has to bring by one port and in order before its order is trusted
    /// again.
    static constexpr std::uint16_t settling_packets = 32;

    /// Those that lie within a QP's first two cache lines.
    static constexpr std::uint32_t lanes_in_front = 5;

    enum class Stage : std::uint8_t {
        flowing,
        blocked,  ///< The receiver has sent its one NAK for the expected PSN, and the sender has not had it.
        asked,    ///< The sender has had a NAK.
        passed,   ///< The packet has since gone down the last hop.
        kept_out,
    };

    struct Lane {
        Psn newest;
        PortId port;
        std::uint16_t unsettled;
    };

    std::uint32_t index_of(Psn psn) const { return psn.value() / word_bits & word_mask_; }
    bool is_in_newest_word(Psn psn) const { return (psn.value() ^ newest_.value()) < word_bits; }
    static std::uint64_t bit_of(Psn psn) { return std::uint64_t{1} << psn.value() % word_bits; }
    /// The next packet to be the newest is in a later word.
    void close_word() { seen_[index_of(newest_)] = std::exchange(newest_word_, 0); }
    std::int32_t reach() const { return static_cast<std::int32_t>(word_mask_ * word_bits); }
    bool has_seen(Psn psn) const;
    Lane& lane_of(Psn psn) { return lanes_[lane_number(psn, lane_count_)]; }

    [[gnu::always_inline]] void note_newest(Time time, const wire::Bth& bth) {
        spacing_ = is_within_message_ && !was_repair_last_ ? time - last_request_ : spacing_;
        newest_ = bth.psn();
        newest_word_ |= bit_of(newest_);
        is_within_message_ = !wire::traits(bth.opcode).last;
    }

    [[gnu::always_inline]] void note_on_lane(Psn psn, PortId ingress) {
        Lane& lane = lane_of(psn);
        if (lane.port == ingress && lane.unsettled == 0 && psn - lane.newest > 0) [[likely]] {
            lane.newest = psn;
        } else {
            note_unrest(lane, psn, ingress);
        }
    }

    void on_unusual_request(Time time, PortId ingress, const wire::Bth& bth);
    void note_unrest(Lane& lane, Psn psn, PortId ingress) const;
    bool follow_up(Time time, Psn psn);
    void restart(Psn first);
    bool advance(Time now, Psn expected);
    bool has_been_overtaken() const;

    // A request touches only these, up to its lane.
    Psn newest_;
    /// The newest that asked for an ACK.
    Psn awaited_;
    /// The newest that came after a later one.
    Psn newest_late_;
    std::uint32_t lane_count_ = 0;
    Psn expected_;
    Stage stage_ = Stage::flowing;
    bool is_within_message_ = false;
    bool was_repair_last_ = false;
    bool has_expected_ = false;
    Time last_request_;
    /// Between the last two packets of one message.
    Duration spacing_;
    /// It stands in for its word of `seen_`.
    std::uint64_t newest_word_ = 0;
    static constexpr std::size_t inline_lanes = 8;
    boost::container::small_vector<Lane, inline_lanes> lanes_;

    /// A ring with a bit for each PSN.
    std::vector<std::uint64_t> seen_;
    std::uint32_t word_mask_ = 0;
    /// When the stage began, or the receiver last moved on.
    Time since_;
    /// About the longest that a packet has taken to come, once it was missed or asked for.
    Duration longest_wait_;
    Psn last_lost_;
    std::uint8_t tries_ = 0;
    bool has_naked_ = false;
    bool has_lost_ = false;
};

}  // namespace spindrift::switching::themis
