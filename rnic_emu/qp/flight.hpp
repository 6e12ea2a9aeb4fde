// What a QP with receipts keeps: the packets that have had none yet, and the receipts that it owes.
#pragma once

#include <optional>

#include "common/core/ring_queue.hpp"
#include "common/net/telemetry.hpp"

namespace spindrift::rnic {

class Flight {
public:
    /// Each has its own PSNs.
    enum class Side : std::uint8_t { requests, responses };

    struct Entry {
        wire::Psn psn;
        /// A READ request has a PSN for each packet of its response.
        std::uint32_t psn_count = 1;
        std::uint32_t payload = 0;
        bool is_resend = false;
        Time sent_at;
    };

    struct Receipt {
        wire::Psn psn;
        wire::ReceiptEth header;
        wire::Be16 source_port{0};
        std::optional<wire::Telemetry> telemetry;
    };

    void add(Side side, const Entry& entry) {
        log_of(side).push_back(entry);
        bytes_ += entry.payload;
    }

    /// Removes the oldest entry that `matches`.
    std::optional<Entry> take(Side side, auto matches) {
        RingQueue<Entry>& log = log_of(side);
        const std::uint32_t index = find(log, matches);
        if (index == log.size()) {
            return std::nullopt;
        }
        const Entry found = log[index];
        for (std::uint32_t place = index; place > 0; --place) {
            log[place] = log[place - 1];
        }
        log.drop_front();
        bytes_ -= found.payload;
        return found;
    }

    /// Removes the oldest entry if it `matches`.
    std::optional<Entry> take_oldest(Side side, auto matches) {
        RingQueue<Entry>& log = log_of(side);
        if (log.empty() || !matches(log.front())) {
            return std::nullopt;
        }
        bytes_ -= log.front().payload;
        return log.pop_front();
    }

    /// Removes the oldest entries while they are before `psn`, and gives their payload.
    std::uint64_t take_before(Side side, wire::Psn psn) {
        const std::uint64_t before = bytes_;
        while (take_oldest(side, [&](const Entry& entry) { return entry.psn - psn < 0; })) {
        }
        return before - bytes_;
    }

    /// For a requester that goes back.
    void forget_requests() {
        while (take_oldest(Side::requests, [](const Entry& /*entry*/) { return true; })) {
        }
        lost.clear();
    }

    /// Whether this request will be sent again if it has to be, so that a recovery scheme need not.
    bool looks_after(wire::Psn psn) const {
        const auto is_it = [&](const Entry& entry) { return entry.psn == psn; };
        return find(lost, is_it) < lost.size() || (is_trimmed && find(logs_[0], is_it) < logs_[0].size());
    }

    /// The payload in flight.
    std::uint64_t bytes() const { return bytes_; }
    bool has_requests() const { return !logs_[0].empty(); }

    /// When the oldest packet counts as lost.
    Time next_expiry() const {
        Time oldest = Time::never();
        for (const RingQueue<Entry>& log : logs_) {
            oldest = log.empty() ? oldest : std::min(oldest, log.front().sent_at + timeout);
        }
        return oldest;
    }

    /// Requests that wait for the window to be sent again.
    RingQueue<Entry> lost;
    RingQueue<Receipt> owed;
    Duration timeout;
    /// The first packet that is sent from here on ends the round with its receipt.
    Time round_began;
    Time last_timeout;
    /// A full queue trims and does not drop, so a packet without a receipt is most likely late.
    bool is_trimmed = false;

private:
    RingQueue<Entry>& log_of(Side side) { return logs_[static_cast<std::size_t>(side)]; }

    /// Receipts come nearly in order, so this seldom looks far.
    static std::uint32_t find(const RingQueue<Entry>& log, auto matches) {
        std::uint32_t index = 0;
        while (index < log.size() && !matches(log[index])) {
            ++index;
        }
        return index;
    }

    std::array<RingQueue<Entry>, 2> logs_;
    std::uint64_t bytes_ = 0;
};

}  // namespace spindrift::rnic
