// What the workloads of a scenario's hosts tell each other beside the fabric, and what a host tells itself.
#pragma once

#include <functional>
#include <map>
#include <queue>

#include "common/core/time.hpp"
#include "common/wire/address.hpp"

namespace spindrift::apps::workload {

/// Its reader gives all but the first two fields their meaning.
struct Letter {
    /// It is read no earlier.
    Time at;
    std::uint32_t box = 0;
    std::uint8_t kind = 0;
    std::uint32_t sender = 0;
    std::uint32_t tag = 0;
    std::uint64_t value = 0;
    /// Where an answer goes, and which box is to hear of it.
    std::uint32_t return_address = 0;
    std::uint32_t further_box = 0;
};

/// The kind of letter that tells a workload of a message with an immediate, which is its `tag`.
inline constexpr std::uint8_t arrival = 0;

class Courier {
public:
    virtual ~Courier() = default;

    /// To that host's `Mailbox::take`, within `Driver::max_deferral` under the virtual clock.
    virtual void deliver(const wire::IpAddress& host, const Letter& letter) = 0;
};

class Mailbox {
public:
    // A workload's box is its number in the scenario, from 1. No peer can name one of these.
    static constexpr std::uint32_t nvlink_box = UINT32_MAX;
    static constexpr std::uint32_t sequence_box = UINT32_MAX - 1;

    using Reader = std::function<void(const Letter&)>;

    /// Without a courier there is no other host.
    explicit Mailbox(Courier* courier) : courier_(courier) {}

    /// Letters wait in a box until it has a reader.
    void add_box(std::uint32_t box) { boxes_[box]; }
    bool has_box(std::uint32_t box) const { return box < sequence_box && boxes_.contains(box); }
    void read(std::uint32_t box, Reader reader);

    void send(const wire::IpAddress& host, const Letter& letter) {
        courier_ != nullptr ? courier_->deliver(host, letter) : take(letter);
    }
    void take(const Letter& letter) { queue_.push({letter, taken_++}); }

    Time next_due() const { return queue_.empty() ? Time::never() : queue_.top().letter.at; }
    void read_next();

    /// A letter can come a little late. What follows from it still counts from its own time, so that a chain
    /// of letters loses none.
    Time time(Time otherwise) const { return reading_ != Time::never() ? reading_ : otherwise; }

private:
    struct Queued {
        Letter letter;
        std::uint64_t number;

        bool operator<(const Queued& other) const {
            return std::pair{letter.at, number} > std::pair{other.letter.at, other.number};
        }
    };

    struct Box {
        Reader reader;
        std::vector<Letter> unread;
    };

    Courier* courier_;
    std::priority_queue<Queued> queue_;
    std::uint64_t taken_ = 0;
    Time reading_ = Time::never();
    std::map<std::uint32_t, Box> boxes_;
};

}  // namespace spindrift::apps::workload
