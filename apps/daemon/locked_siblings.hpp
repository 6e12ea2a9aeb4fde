// What the lanes of an RNIC's port share, for lanes that are threads.
#pragma once

#include <map>
#include <mutex>

#include "rnic_emu/api/siblings.hpp"

namespace spindrift::apps {

class LockedSiblings final : public rnic::Siblings {
public:
    explicit LockedSiblings(std::size_t count) : Siblings(count), demands_(count) {}

    bool enter_service(std::uint64_t service, LaneId lane, bool is_shared) override;
    void leave_service(std::uint64_t service, LaneId lane) override;
    LaneId lane_for(std::uint64_t service, std::uint32_t request_id,
                    std::optional<LaneId> preferred) override;
    Demand tell_demand(LaneId lane, const Demand& own) override;
    void begin_atomic() override { atomics_.lock(); }
    void end_atomic() override { atomics_.unlock(); }

private:
    struct Service {
        std::vector<LaneId> listeners;
        LaneId last_listener = 0;
    };

    std::mutex mutex_;
    std::map<std::uint64_t, Service> services_;
    std::vector<Demand> demands_;
    std::mutex atomics_;
};

}  // namespace spindrift::apps
