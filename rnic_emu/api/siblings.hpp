// What the RNICs that serve one port from several lcores have in common. Each QP belongs to one of them, and
// no data packet comes here but an atomic.
#pragma once

#include <bit>
#include <optional>
#include <vector>

#include "common/core/port_sharer.hpp"

namespace spindrift::rnic {

/// Whoever runs the lanes provides it, and makes its calls safe from all of them.
class Siblings {
public:
    /// By tenant: the summed weights of the QPs that wait to send.
    using Demand = std::vector<std::uint64_t>;

    explicit Siblings(std::size_t count) : count_(count) {}
    Siblings(const Siblings&) = delete;
    Siblings& operator=(const Siblings&) = delete;
    virtual ~Siblings() = default;

    std::size_t count() const { return count_; }
    /// The low bits of a connection's id, which name its lane.
    unsigned lane_bits() const { return static_cast<unsigned>(std::bit_width(count() - 1)); }

    /// A lane begins to listen. Unless `is_shared`, it is false if another does.
    virtual bool enter_service(std::uint64_t service, LaneId lane, bool is_shared) = 0;
    virtual void leave_service(std::uint64_t service, LaneId lane) = 0;
    /// The same for every repeat of a request, even if the listener has closed since.
    virtual LaneId lane_for(std::uint64_t service, std::uint32_t request_id,
                            std::optional<LaneId> preferred) = 0;

    /// Gives that of all lanes together.
    virtual Demand tell_demand(LaneId lane, const Demand& own) = 0;

    /// No other lane does an atomic between the two: programs on two lanes may have registered the same
    /// memory.
    virtual void begin_atomic() = 0;
    virtual void end_atomic() = 0;

private:
    std::size_t count_;
};

}  // namespace spindrift::rnic
