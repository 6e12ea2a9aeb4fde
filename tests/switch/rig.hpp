// A whole switch under an event-driven driver: inject frames, let time pass, and see what left.
#pragma once

#include <map>

#include <gtest/gtest.h>

#include "common/core/heap_pool.hpp"
#include "switch/api/shard.hpp"
#include "tests/support/frames.hpp"

namespace spindrift::test {

struct Sent {
    PortId port = 0;
    FrameBytes frame;
    /// Neither is compared.
    Time time;
    std::uint32_t length = 0;

    bool operator==(const Sent& other) const { return port == other.port && frame == other.frame; }
};

void PrintTo(const Sent& sent, std::ostream* out);

/// By port, and in the order of departure within one.
using Output = std::vector<Sent>;

/// The reasons that are not zero.
using DropCounts = std::map<std::string_view, std::uint64_t>;

/// It calls `transmit` only where the engine's wake-ups and departure times say so, and checks after every
/// step that they missed nothing. When it goes, it checks that every packet was returned.
class Rig {
public:
    explicit Rig(switching::Settings settings, const switching::DriverLimits& limits = {});
    ~Rig();

    /// Gives the frames to a port, in bursts, and returns what leaves without time passing.
    Output inject(PortId port, const std::vector<FrameBytes>& frames);
    Output inject(PortId port, const FrameBytes& frame) { return inject(port, std::vector(1, frame)); }
    Output inject(PortId port, Packet packet);

    Output run_for(Duration span);
    Output run_until_idle();
    Output set_link(PortId port, bool up);
    void set_routes(const std::vector<switching::Route>& routes);

    /// The port's device takes nothing from now on.
    void stall(PortId port) { is_stalled_[port] = true; }

    switching::Shard& shard_of(PortId port) { return *shards_[settings_.ports[port].shard]; }
    switching::Snapshot snapshot() const;
    DropCounts drops() const;
    std::size_t held_packets() const;
    Time now() const { return now_; }
    HeapPool& pool() { return pool_; }

private:
    using Outlet = std::pair<switching::ShardId, PortId>;

    void settle();
    void serve(Outlet outlet);
    Time next_event() const;
    void run_until(Time end);
    Output take_output();

    switching::Settings settings_;
    HeapPool pool_;
    std::vector<std::unique_ptr<switching::Shard>> shards_;
    std::map<Outlet, Time> departures_;
    std::vector<bool> is_stalled_;
    Output output_;
    Time now_;
};

enum class Layout : std::uint8_t { one_shard, shard_per_port };

/// A suite derived from this, and named in `ON_BOTH_LAYOUTS`, runs on one shard and on one for each port.
class SwitchTest : public testing::TestWithParam<Layout> {
protected:
    static switching::Settings laid_out(switching::Settings settings);
};

#define ON_BOTH_LAYOUTS(Suite)                                               \
    INSTANTIATE_TEST_SUITE_P(                                                \
        , Suite, testing::Values(Layout::one_shard, Layout::shard_per_port), \
        [](const auto& run) { return run.index == 0 ? "one_shard" : "shard_per_port"; })

inline constexpr wire::MacAddress switch_mac = mac(0x100);

/// Default ports, and nothing else.
switching::Settings bridge_of(std::size_t ports);

/// Host ports 0 and 1 below the gateways 198.18.0.1/24 and 2001:db8::1/64, and default routes over the
/// uplinks from port 2 on, whose peers are `spine_mac(port)`.
switching::Settings tor_with(std::size_t uplinks);

constexpr wire::MacAddress spine_mac(PortId port) {
    return mac(0x200 + port);
}

/// The headers after one router.
Headers routed(Headers headers, const wire::MacAddress& next_hop);

}  // namespace spindrift::test
