// Injected faults. A driver puts them between a link and an engine, in the same way under both clocks.
#pragma once

#include <optional>
#include <queue>
#include <string>
#include <variant>
#include <vector>

#include "common/core/packet_pool.hpp"
#include "common/core/random.hpp"
#include "common/core/ring_queue.hpp"
#include "common/core/units.hpp"

namespace spindrift {

/// Loses each frame independently of the others.
struct Loss {
    static constexpr std::string_view kind = "loss";

    double probability = 0;

    bool operator==(const Loss&) const = default;
};

/// Flips one bit of a RoCEv2 packet that only the receiver's ICRC check can find.
struct Corrupt {
    static constexpr std::string_view kind = "corrupt";

    double probability = 1;

    bool operator==(const Corrupt&) const = default;
};

struct Duplicate {
    static constexpr std::string_view kind = "duplicate";

    double probability = 1;

    bool operator==(const Duplicate&) const = default;
};

/// The frames that it spares overtake those that it holds back.
struct Delay {
    static constexpr std::string_view kind = "delay";

    Duration by;
    double probability = 1;

    bool operator==(const Delay&) const = default;
};

/// Cuts the link, with the frames that are on it.
struct Down {
    static constexpr std::string_view kind = "down";

    bool operator==(const Down&) const = default;
};

struct RateChange {
    static constexpr std::string_view kind = "rate";

    Rate rate;

    bool operator==(const RateChange&) const = default;
};

/// Loses chosen packets, one for each entry. Without a `match` it looks at RC packets only.
struct Drop {
    static constexpr std::string_view kind = "drop";

    std::vector<std::uint32_t> psn;
    std::vector<std::uint64_t> nth;  ///< From 1.

    bool operator==(const Drop&) const = default;
};

enum class Match : std::uint8_t { data, ack, nak, cnp };

constexpr auto enum_names(Match /*unused*/) {
    return std::to_array<std::string_view>({"data", "ack", "nak", "cnp"});
}

/// A `[fault.NAME]` table, without its place.
struct Fault {
    std::string name;
    std::variant<Loss, Corrupt, Duplicate, Delay, Down, RateChange, Drop> effect;
    /// It acts on the frames that enter from `at`, and before `until`.
    Duration at;
    std::optional<Duration> until;
    std::optional<Match> match;

    bool operator==(const Fault&) const = default;

    /// It acts on the link as a whole, and so in both directions.
    bool is_link_wide() const {
        return std::holds_alternative<Down>(effect) || std::holds_alternative<RateChange>(effect);
    }
};

/// The faults of one direction, with those of the `opposite` one that act on both.
std::vector<Fault> with_link_wide(std::span<const Fault> faults, std::span<const Fault> opposite);

/// The packets that a live driver sets aside for what the `delay` faults hold back on a link of this rate.
std::uint32_t packets_delayed(std::span<const Fault> faults, Rate rate);

/// What a link is like from `at` on.
struct LinkState {
    Time at;
    bool is_up = true;
    std::optional<Rate> rate;
};

/// Each change that the faults make to a link of this rate, in order. Of two rates, the later begun holds.
std::vector<LinkState> link_changes(std::span<const Fault> faults, std::optional<Rate> rate);

/// One direction of one link, with its faults. Frames are pushed in and pulled out, rather than filtered in
/// place, so that a fault may also add frames or hold them back. A link with no fault needs no stage.
class FaultStage {
public:
    /// `seed` should differ between stages. Each fault draws from its own stream of it.
    FaultStage(std::span<const Fault> faults, std::uint64_t seed, PacketPool& pool);
    FaultStage(const FaultStage&) = delete;
    FaultStage& operator=(const FaultStage&) = delete;
    ~FaultStage();

    /// The frames in transit stay, and a fault that is as before goes on where it was.
    void set_faults(std::span<const Fault> faults, std::uint64_t seed);

    /// Takes over the packets, which are through after `transit` unless a fault delays them. `now + transit`
    /// never goes back.
    void push(Time now, std::span<const Packet> burst, Duration transit = {});

    /// Fills the front of `room` with the frames that are through by `now`, and says how many.
    std::size_t pull(Time now, std::span<Packet> room);

    /// When `pull` next yields a frame.
    Time next_departure() const {
        return std::min(on_time_.empty() ? Time::never() : on_time_.front().due,
                        late_.empty() ? Time::never() : late_.top().due);
    }

    /// Of the frames in transit that no fault has delayed.
    std::uint64_t bytes_on_time() const { return bytes_on_time_; }

    /// The frames that were lost on purpose.
    std::uint64_t lost() const { return lost_; }

private:
    struct Armed {
        decltype(Fault::effect) effect;
        Time from;
        Time until;
        std::optional<Match> match;
        Random random;
        std::uint64_t seen = 0;
    };

    /// What the faults have made of one frame so far.
    struct Fate {
        Packet packet;
        Duration delay;
        std::uint32_t copies = 1;
    };

    struct Passing {
        Time due;
        std::uint64_t order;
        Packet packet;

        bool operator>(const Passing& other) const {
            return due != other.due ? due > other.due : order > other.order;
        }
    };

    static void apply(Armed& fault, Fate& fate);
    bool is_cut(Time sent, Time due) const;
    void pass(Packet packet, Time due, bool is_late);

    std::vector<Armed> faults_;
    /// What each of them was made from.
    std::vector<Fault> sources_;
    std::vector<std::pair<Time, Time>> outages_;
    RingQueue<Passing> on_time_;
    std::priority_queue<Passing, std::vector<Passing>, std::greater<>> late_;
    PacketPool& pool_;
    std::uint64_t passed_ = 0;
    std::uint64_t bytes_on_time_ = 0;
    std::uint64_t lost_ = 0;
};

}  // namespace spindrift
