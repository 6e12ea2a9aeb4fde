// Which of a port's lanes takes a frame: the one that has its QP, its connection or its listener.
#pragma once

#include "rnic_emu/api/siblings.hpp"
#include "rnic_emu/port/datapath.hpp"
#include "rnic_emu/port/loopback.hpp"

namespace spindrift::rnic {

class Steering final : public PortSharer {
public:
    Steering(Datapath& nic, Loopback& loopback) : nic_(nic), loopback_(loopback) {}

    void steer(PortId port, std::span<const Packet> burst, bool is_spread, std::span<LaneId> lanes) override;
    Claim claim(Time now, PortId /*port*/) override { return nic_.egress.claim(now); }
    std::size_t turn_back(std::span<Packet> room) override {
        return nic_.environment.siblings != nullptr ? loopback_.take(room).size() : 0;
    }

private:
    LaneId lane_of_message(const wire::Frame& frame, bool is_spread) const;
    bool is_news_for_all(Packet packet, const wire::Frame& frame) const;

    Datapath& nic_;
    Loopback& loopback_;
};

}  // namespace spindrift::rnic
