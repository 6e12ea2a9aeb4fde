// All of a host's receivers: makes one for each root's invitation, and takes subscribers to their relay.
#pragma once

#include <list>

#include "rnic_emu/workload/broadcast/receiver.hpp"

namespace spindrift::rnic::workload::broadcast {

class Receivers {
public:
    /// They add to `result`.
    Receivers(Hub& hub, ServedResult& result, bool records_arrivals);

    /// Refuses new broadcasts, and quits those it has.
    void stop();
    bool is_idle() const { return running_.empty(); }
    std::vector<Arrivals> arrivals() const { return {arrivals_.begin(), arrivals_.end()}; }

private:
    bool accept(const CmEvent& request);

    Hub& hub_;
    ServedResult& result_;
    bool records_arrivals_;
    bool is_stopping_ = false;
    /// By their patterns' seeds.
    std::map<std::uint64_t, std::unique_ptr<Receiver>> running_;
    std::unique_ptr<Receiver> ended_;
    std::list<Arrivals> arrivals_;
};

}  // namespace spindrift::rnic::workload::broadcast
