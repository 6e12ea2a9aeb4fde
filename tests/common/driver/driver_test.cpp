#include <deque>

#include <gmock/gmock.h>
#include <unistd.h>

#include "common/capture/reader.hpp"
#include "common/driver/dpdk/lag_meter.hpp"
#include "common/driver/dpdk/live_driver.hpp"
#include "common/driver/virtual/agenda.hpp"
#include "common/driver/virtual/virtual_driver.hpp"
#include "common/wire/icrc.hpp"
#include "tests/support/frames.hpp"

namespace spindrift {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr Time at_ns(std::int64_t count) {
    return Time{} + nanoseconds(count);
}

/// Sends what it is given, and notes what happens to it.
class Station final : public Engine {
public:
    explicit Station(PacketPool& pool) : Engine(1), pool_(pool) {}

    void send(Packet packet) {
        queue_.push_back(packet);
        wake(0);
    }

    void receive(Time now, PortId /*port*/, std::span<Packet> burst) override {
        arrivals.insert(arrivals.end(), burst.size(), now);
        pool_.release(burst);
    }
    std::size_t transmit(Time /*now*/, PortId /*port*/, std::span<Packet> room) override {
        if (queue_.empty()) {
            return 0;
        }
        room[0] = queue_.pop_front();
        return 1;
    }
    Time next_departure(PortId /*port*/) const override { return queue_.empty() ? Time::never() : Time{}; }
    void advance(Time now) override {
        if (now >= alarm) {
            alarm = Time::never();
            on_alarm();
        }
    }
    Time next_deadline() const override { return alarm; }
    void set_link(Time now, PortId /*port*/, bool up) override { links.emplace_back(now, up); }
    void set_rate(PortId /*port*/, std::optional<Rate> given) override { rate = given; }

    std::vector<Time> arrivals;
    std::vector<std::pair<Time, bool>> links;
    std::optional<Rate> rate;
    Time alarm = Time::never();
    std::function<void()> on_alarm;

private:
    PacketPool& pool_;
    RingQueue<Packet> queue_;
};

/// Two stations on a cable of 1 us, on which a frame of 976 bytes takes 100 ns.
class VirtualDriverTest : public testing::Test {
protected:
    void TearDown() override {
        EXPECT_EQ(driver->close(), 0);
        std::filesystem::remove(file);
    }

    void start() {
        driver->add(0, a);
        driver->add(1, b);
        driver->connect({.cables = {cable}});
        driver->start();
    }

    void send(NodeId from, int count) {
        driver->call(from, [&](Time /*now*/) {
            for (int sent = 0; sent < count; ++sent) {
                (from == 0 ? a : b).send(test::to_packet(pool, test::pattern(976)));
            }
        });
    }

    std::unique_ptr<Driver> driver = make_virtual_driver(1500);
    PacketPool& pool = driver->resources(0).pool;
    Station a{pool};
    Station b{pool};
    Cable cable{{0, 0}, {1, 0}, gbps(80), microseconds(1)};
    std::filesystem::path file = testing::TempDir() + "spindrift-" + std::to_string(getpid()) + ".pcap";
};

TEST_F(VirtualDriverTest, AFrameArrivesWithItsLastBit) {
    start();
    send(0, 3);
    driver->run_until(at_ns(1200));
    EXPECT_THAT(b.arrivals, ElementsAre(at_ns(1100), at_ns(1200)));
    EXPECT_EQ(driver->next_event(), at_ns(1300));
    driver->run_until(Time::never());
    EXPECT_EQ(driver->now(), at_ns(1300));
    EXPECT_EQ(driver->next_event(), Time::never());
}

TEST_F(VirtualDriverTest, ACutLosesTheFramesInFlightInBothDirections) {
    cable.a_to_b = {{"cut", Down{}, nanoseconds(1150), microseconds(2)}};
    start();
    send(0, 3);
    send(1, 2);
    driver->run_until(at_ns(2000));
    send(0, 1);
    driver->run_until(Time::never());
    EXPECT_THAT(b.arrivals, ElementsAre(at_ns(1100), at_ns(3100)));
    EXPECT_THAT(a.arrivals, ElementsAre(at_ns(1100)));
    EXPECT_EQ(driver->counters(cable.b).fault_drops, 2);
    EXPECT_EQ(driver->counters(cable.a).fault_drops, 1);
    EXPECT_THAT(a.links, ElementsAre(std::pair{at_ns(1150), false}, std::pair{at_ns(2000), true}));
    EXPECT_EQ(b.links, a.links);
}

TEST_F(VirtualDriverTest, ARateFaultSlowsBothEnds) {
    cable.b_to_a = {{"slow", RateChange{gbps(8)}, nanoseconds(100), nanoseconds(1000)}};
    start();
    send(0, 3);
    driver->run_until(at_ns(500));
    EXPECT_EQ(a.rate, gbps(8));
    EXPECT_EQ(b.rate, gbps(8));
    driver->run_until(Time::never());
    EXPECT_THAT(b.arrivals, ElementsAre(at_ns(1100), at_ns(2100), at_ns(2200)));
    EXPECT_EQ(a.rate, gbps(80));
}

TEST_F(VirtualDriverTest, ADeferredJobRunsAtTheEndOfItsWindowWhereverTheRunIsCut) {
    a.alarm = at_ns(500);
    a.on_alarm = [&] { driver->defer(1, [&](Time /*now*/) { b.send(pool.allocate(976)); }); };
    start();
    driver->run_until(at_ns(700));
    driver->run_until(Time::never());
    EXPECT_THAT(a.arrivals, ElementsAre(at_ns(2100)));
}

TEST_F(VirtualDriverTest, ACaptureHasBothDirectionsInTimeOrder) {
    cable.captures = {file};
    start();
    send(0, 2);
    driver->run_until(at_ns(1));
    send(1, 1);
    driver->run_until(Time::never());
    EXPECT_THAT(driver->capture_problems(), ElementsAre());

    std::vector<std::int64_t> times;
    for (capture::Reader reader{file}; reader.front(); reader.advance()) {
        times.push_back(reader.front()->time.count());
    }
    EXPECT_THAT(times, ElementsAre(1100, 1101, 1200));
}

TEST_F(VirtualDriverTest, ACaptureCompletesElidedPacketsAndShowsTheirCorruption) {
    const test::FrameBytes whole =
        test::roce_frame({.source = test::ip("198.18.0.1"), .destination = test::ip("198.18.0.2")},
                         wire::Bth::make(wire::Opcode::send_only, 2, wire::Psn{}), test::FrameBytes(1024));
    cable.captures = {file};
    cable.a_to_b = {{"bad", Corrupt{}, nanoseconds(1)}};
    start();
    for (int count = 0; count < 2; ++count) {
        const Packet packet = test::to_packet(pool, {whole.begin(), whole.begin() + 54});
        packet.set_elided_length(54, static_cast<std::uint32_t>(whole.size()));
        driver->call(0, [&](Time /*now*/) { a.send(packet); });
    }
    driver->run_until(Time::never());
    EXPECT_THAT(driver->capture_problems(), ElementsAre());

    std::vector<test::FrameBytes> frames = test::read_capture(file);
    ASSERT_EQ(frames.size(), 2);
    EXPECT_EQ(frames[0], whole);
    EXPECT_FALSE(wire::icrc_is_valid(test::parsed(frames[1])));
}

TEST_F(VirtualDriverTest, AFullDiskIsReported) {
    cable.captures = {"/dev/full"};
    start();
    send(0, 1);
    driver->run_until(Time::never());
    EXPECT_THAT(driver->capture_problems(), ElementsAre(HasSubstr("No space left")));
}

/// There can be one EAL in a process, and so one test.
TEST(LiveDriver, CarriesFramesOverMoreCablesThanThereCanBeDevices) {
    constexpr NodeId nodes = 82;
    constexpr NodeId attached = nodes - 2;
    constexpr int frames = 40;
    const std::string file = testing::TempDir() + "spindrift-live-" + std::to_string(getpid()) + ".pcap";
    std::vector<Cable> cables;
    for (NodeId node = 0; node < nodes; node += 2) {
        cables.push_back({{node, 0}, {node + 1, 0}, mbps(10), milliseconds(2)});
    }
    cables[0].b_to_a = {{"cut", Down{}}};
    cables.back().a_to_b = {{"twice", Duplicate{}}};
    cables.back().captures = {file};
    const Layout layout{.cables = {cables.begin(), cables.end() - 1},
                        .outlets = {Outlet::of(cables.back(), cables.back().a, 1)}};
    const auto driver =
        dpdk::make_live_driver({.nodes = std::vector<dpdk::LivePlan::Node>(nodes, {.packets = frames}),
                                .devices = {{"outside", dpdk::DeviceSpec{"net_null0,no-rx=1"}}},
                                .packet_capacity = 1500,
                                .log = [](dpdk::Severity /*severity*/, const std::string& /*text*/) {}},
                               layout);
    std::deque<Station> stations;
    for (NodeId node = 0; node <= attached; ++node) {
        driver->add(node, stations.emplace_back(driver->resources(node).pool));
    }
    driver->connect(layout);
    driver->start();

    std::vector<Time> sent(nodes);
    for (NodeId node = attached + 2; node > 0;) {
        node -= 2;
        driver->call(node, [&](Time now) {
            sent[node] = now;
            for (int frame = 0; frame < frames; ++frame) {
                stations[node].send(test::to_packet(driver->resources(node).pool, test::pattern(64)));
            }
        });
    }
    // Node 2 was the last to send anything that arrives. The attached device is slower, with twice the
    // frames.
    for (bool is_done = false; !is_done && driver->now() < Time{} + seconds(60);) {
        driver->run_until(driver->now() + milliseconds(5));
        driver->call(3, [&](Time /*now*/) { is_done = stations[3].arrivals.size() == frames; });
        is_done &= driver->counters({1, 0}).fault_drops == frames;
        is_done = is_done && test::read_capture(file).size() >= 2UL * frames;
    }
    driver->stop();

    for (NodeId node = 3; node < attached; node += 2) {
        ASSERT_EQ(stations[node].arrivals.size(), frames);
        EXPECT_GE(stations[node].arrivals.front(), sent[node - 1] + milliseconds(2));
    }
    EXPECT_EQ(driver->counters({1, 0}).fault_drops, frames);
    EXPECT_THAT(stations[0].links, ElementsAre(testing::Pair(testing::_, false)));
    EXPECT_THAT(driver->capture_problems(), ElementsAre());
    EXPECT_EQ(test::read_capture(file).size(), 2 * frames);
    std::filesystem::remove(file);
    stations.clear();
    EXPECT_EQ(driver->close(), 0);
}

TEST_F(VirtualDriverTest, LagIsTheLinkTimeThatWaitingFramesLostBeyondTheSlack) {
    const std::array frame{pool.allocate(976)};
    dpdk::LagMeter meter{gbps(80), microseconds(1)};
    meter.note(at_ns(5000), frame, Time{});
    meter.note(at_ns(6100), frame, Time{});
    EXPECT_EQ(meter.lost(), Duration{}) << "an idle link is owed nothing, and the slack is made up for";
    meter.note(at_ns(9200), frame, at_ns(20'000));
    EXPECT_EQ(meter.lost(), microseconds(3));
    meter.note(at_ns(20'500), frame, Time::never());
    meter.note(at_ns(90'000), frame, Time::never());
    EXPECT_EQ(meter.lost(), microseconds(3)) << "nor is a paused one";
    pool.release(frame[0]);
}

TEST(Agenda, GivesTimesInOrderHoweverFarApart) {
    constexpr Agenda::Slot slots = 3000;
    Agenda agenda{slots};
    Random random{1};
    std::vector<std::pair<Time, Agenda::Slot>> expected;
    for (Agenda::Slot slot = 0; slot < slots; ++slot) {
        agenda.set(slot, Time{random.below(1000)});
        agenda.set(slot, expected.emplace_back(Time{random.next() >> random.below(64)}, slot).first);
    }
    std::ranges::sort(expected);
    for (const auto& [time, slot] : expected) {
        ASSERT_EQ(agenda.earliest(), time);
        ASSERT_EQ(agenda.next(), slot);
        agenda.set(slot, Time::never());
    }
    EXPECT_EQ(agenda.earliest(), Time::never());
}

}  // namespace
}  // namespace spindrift
