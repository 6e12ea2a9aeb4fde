// Two engines on one impaired link, under a clock that jumps to the next thing that happens.
#pragma once

#include <functional>
#include <map>

#include "common/core/engine.hpp"
#include "common/core/packet_pool.hpp"
#include "common/core/random.hpp"
#include "tests/support/capture_file.hpp"

namespace spindrift::test {

struct Impairments {
    double loss = 0;
    double duplication = 0;
    double reordering = 0;
    double corruption = 0;
    /// The chance that a frame begins a burst in which up to 100 of its direction are lost.
    double burst_loss = 0;
};

class Link {
public:
    static constexpr Duration delay = microseconds(1);

    Link(Engine& first, Engine& second, PacketPool& pool, std::uint64_t seed = 1);
    Link(const Link&) = delete;
    Link& operator=(const Link&) = delete;
    ~Link();

    Time now() const { return now_; }

    /// Runs until `done`, which is asked after every event. False if that took longer than `limit`.
    bool run_until(const std::function<bool()>& done, Duration limit = seconds(60));
    void run_for(Duration span);

    Impairments impairments;
    /// Sees each frame as it is sent, with its sender's side, and loses it by giving false.
    std::function<bool(int side, const wire::Frame&)> filter;
    /// If set, gets every frame that is sent.
    std::vector<FrameBytes>* capture = nullptr;

private:
    struct InFlight {
        int to;
        Packet packet;
    };

    void transmit(int side);
    bool is_in_burst(int side);
    void carry(int side, Packet packet);
    void deliver();

    std::array<Engine*, 2> engines_;
    PacketPool& pool_;
    Random random_;
    Time now_;
    std::array<std::uint64_t, 2> burst_left_{};
    std::multimap<Time, InFlight> in_flight_;
};

}  // namespace spindrift::test
