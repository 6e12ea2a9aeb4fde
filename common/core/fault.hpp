// Injected faults. A driver puts them between a link and an engine, in the same way under both clocks.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "common/core/packet_pool.hpp"
#include "common/core/random.hpp"
#include "common/core/ring_queue.hpp"
#include "common/core/time.hpp"

namespace spindrift {

/// Loses each frame independently of the others.
struct Loss {
    static constexpr std::string_view kind = "loss";

    double probability = 0;
};

/// A `[fault.NAME]` table, without its place.
struct Fault {
    std::string name;
    std::variant<Loss> effect;
    /// It acts on the frames that enter from `at`, and before `until`.
    Duration at;
    std::optional<Duration> until;
};

/// One direction of one link, with its faults. Frames are pushed in and pulled out, rather than filtered in
/// place, so that a fault may also add frames or hold them back. A link with no fault needs no stage.
class FaultStage {
public:
    /// `seed` should differ between stages. Each fault draws from its own stream of it.
    FaultStage(std::span<const Fault> faults, std::uint64_t seed, PacketPool& pool);
    FaultStage(const FaultStage&) = delete;
    FaultStage& operator=(const FaultStage&) = delete;
    ~FaultStage();

    /// Takes over the packets.
    void push(Time now, std::span<const Packet> burst);

    /// Fills the front of `room` with the frames that are through by `now`, and says how many.
    std::size_t pull(Time now, std::span<Packet> room);

    /// When `pull` next yields a frame.
    Time next_departure() const { return passing_.empty() ? Time::never() : passing_.front().due; }

    /// The frames that were lost on purpose.
    std::uint64_t lost() const { return lost_; }

private:
    struct Armed {
        decltype(Fault::effect) effect;
        Time from;
        Time until;
        Random random;
    };

    struct Passing {
        Packet packet;
        Time due;
    };

    /// One for each kind of fault. It says whether the frame goes on.
    bool apply(const Loss& loss, Random& random, Passing& frame);

    std::vector<Armed> faults_;
    RingQueue<Passing> passing_;
    PacketPool& pool_;
    std::uint64_t lost_ = 0;
};

}  // namespace spindrift
