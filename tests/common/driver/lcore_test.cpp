#include "common/driver/dpdk/lcore.hpp"

#include <numeric>

#include <gmock/gmock.h>

#include "common/core/heap_pool.hpp"
#include "common/driver/dpdk/ring.hpp"

namespace spindrift::dpdk {
namespace {

using testing::ElementsAre;

/// Sends numbered frames, and keeps the numbers of those that it receives.
class Counter final : public Engine {
public:
    Counter(PacketPool& pool, int frames) : Engine(1), pool_(pool), frames_(frames) {}

    void receive(Time /*now*/, PortId /*port*/, std::span<Packet> burst) override {
        for (const Packet packet : burst) {
            received.push_back(packet.note<int>());
        }
        pool_.release(burst);
    }

    std::size_t transmit(Time /*now*/, PortId /*port*/, std::span<Packet> room) override {
        std::size_t count = 0;
        for (; count < room.size() && sent < frames_; ++count) {
            room[count] = pool_.allocate(64);
            room[count].set_note(sent++);
        }
        return count;
    }

    Time next_departure(PortId /*port*/) const override { return sent < frames_ ? Time{} : Time::never(); }
    void advance(Time /*now*/) override { throw std::runtime_error{"the timer failed"}; }
    Time next_deadline() const override { return deadline; }
    void set_link(Time /*now*/, PortId /*port*/, bool up) override { link_changes.push_back(up); }
    void set_rate(PortId /*port*/, std::optional<Rate> /*rate*/) override {}

    int sent = 0;
    std::vector<int> received;
    std::vector<bool> link_changes;
    Time deadline = Time::never();

private:
    PacketPool& pool_;
    int frames_;
};

std::vector<int> numbers_below(int count) {
    std::vector<int> numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0);
    return numbers;
}

TscClock start_clock() {
    return TscClock::calibrated_since(TscClock::Sample::take());
}

struct LoopedPort : testing::Test {
    HeapPool pool;
    Counter engine{pool, 100};
    Ring<Packet> ring{16};
    RingPair loop{&ring, &ring};
};

TEST_F(LoopedPort, RefusedFramesWaitAndHoldTheRestInTheEngine) {
    Port port{engine, 0, pool, 32};
    port.set_link({}, loop);
    EXPECT_TRUE(port.transmit({}, 4));
    EXPECT_EQ(engine.sent, 32);

    EXPECT_FALSE(port.transmit({}, 4)) << "a full link is no work";
    EXPECT_EQ(port.next_event(), Time::never());

    while (port.receive({})) {
        port.transmit({}, 1);
    }
    EXPECT_EQ(engine.received, numbers_below(100));
    EXPECT_EQ(pool.in_use(), 0);
}

TEST_F(LoopedPort, ALinkThatGoesDownDropsWhatWaitsAndComesBack) {
    Port port{engine, 0, pool, 32};
    port.set_link({}, loop);
    port.transmit({}, 1);
    port.set_link({}, {});
    EXPECT_FALSE(port.receive({}));
    port.set_link({}, loop);
    while (port.receive({})) {
        port.transmit({}, 1);
    }

    EXPECT_THAT(engine.link_changes, ElementsAre(false, true));
    EXPECT_EQ(port.counters().link_losses, 1);
    EXPECT_EQ(port.counters().tx_link_down, 32 - 15);
    EXPECT_EQ(engine.received.size(), 100 - (32 - 15));
    EXPECT_EQ(pool.in_use(), 0);
}

TEST_F(LoopedPort, FramesWaitForTheLinksFirstComingUp) {
    Port port{engine, 0, pool, 32};
    port.set_link({}, {});
    EXPECT_FALSE(port.transmit({}, 1));
    EXPECT_EQ(engine.sent, 0);
    EXPECT_EQ(port.next_event(), Time::never());
}

TEST_F(LoopedPort, FaultsActInBothDirectionsAndAreCounted) {
    const Fault half{"half", Loss{0.5}};
    Port port{engine, 0, pool, 8, {.in = {.faults = {half}}, .out = {.faults = {half}}}};
    port.set_link({}, loop);
    while (port.transmit({}, 1)) {
        port.receive({});
    }
    EXPECT_THAT(engine.received.size(), testing::AllOf(testing::Gt(10), testing::Lt(40)));
    EXPECT_EQ(port.counters().fault_drops, 100 - engine.received.size());
    EXPECT_EQ(pool.in_use(), 0);
}

TEST(Lcore, DrivesSeveralEnginesAndRunsJobsBetweenBursts) {
    Lcore lcore{0, {}, Idle::sleep, std::make_unique<HeapPool>()};
    Counter a{lcore.pool(), 5000};
    Counter b{lcore.pool(), 3000};
    Ring<Packet> forth{64};
    Ring<Packet> back{64};
    lcore.add_port(a, 0, 32).set_link({}, RingPair{&back, &forth});
    lcore.add_port(b, 0, 32).set_link({}, RingPair{&forth, &back});

    lcore.start(start_clock());
    std::thread::id ran_on;
    for (bool is_done = false; !is_done;) {
        lcore.call([&](Time now) {
            is_done = b.received.size() == 5000 || now > Time{} + seconds(60);
            ran_on = std::this_thread::get_id();
        });
    }
    lcore.stop();

    EXPECT_NE(ran_on, std::this_thread::get_id());
    EXPECT_EQ(a.received, numbers_below(3000));
    EXPECT_EQ(b.received, numbers_below(5000));
}

TEST(Lcore, AFailureReachesTheControlThreadInsteadOfHangingIt) {
    Lcore lcore{0, {}, Idle::yield, std::make_unique<HeapPool>()};
    Counter engine{lcore.pool(), 0};
    engine.deadline = Time{};
    lcore.add_port(engine, 0, 32);
    lcore.start(start_clock());

    EXPECT_THROW(lcore.call([](Time /*now*/) { throw std::logic_error{"the job failed"}; }),
                 std::logic_error);
    EXPECT_THROW(lcore.check(), std::runtime_error);
    lcore.stop();
}

TEST(TscClock, KeepsTimeForYears) {
    constexpr std::uint64_t hz = 3'293'812'345;
    constexpr std::uint64_t zero = 1ULL << 60;
    constexpr std::uint64_t five_years = 5ULL * 365 * 86400;
    const TscClock clock{hz, zero};
    EXPECT_NEAR(clock.at(zero + hz).seconds(), 1, 1e-10);
    EXPECT_NEAR(clock.at(zero + hz * five_years).seconds(), five_years, 1e-3);
    EXPECT_EQ(clock.at(zero - 5), Time{});
}

}  // namespace
}  // namespace spindrift::dpdk
