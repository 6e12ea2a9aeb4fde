#include "common/driver/dpdk/lanes.hpp"

#include <deque>
#include <utility>

#include <gmock/gmock.h>

#include "common/core/heap_pool.hpp"
#include "common/driver/dpdk/ring.hpp"

namespace spindrift::dpdk {
namespace {

using testing::ElementsAre;

/// Sends frames of 1,000 bytes on the link while it has a claim. An odd note is for the second lane.
class Sharer final : public Engine, public PortSharer {
public:
    explicit Sharer(PacketPool& pool) : Engine(1), pool_(pool) {}

    void receive(Time /*now*/, PortId /*port*/, std::span<Packet> burst) override {
        for (const Packet packet : burst) {
            received.push_back(packet.note<int>());
        }
        pool_.release(burst);
    }

    std::size_t transmit(Time /*now*/, PortId /*port*/, std::span<Packet> room) override {
        if (!quanta && wanted.weight == 0) {
            return 0;
        }
        room[0] = pool_.allocate(976);
        auto frame = wire::PfcFrame::from({{2}});
        frame.pause(3, quanta.value_or(0));
        wire::store(room[0].data(), std::exchange(quanta, {}) ? frame : wire::PfcFrame{});
        ++sent;
        return 1;
    }

    Time next_departure(PortId /*port*/) const override { return {}; }
    void advance(Time /*now*/) override {}
    Time next_deadline() const override { return Time::never(); }
    void set_link(Time /*now*/, PortId /*port*/, bool /*up*/) override {}
    void set_rate(PortId /*port*/, std::optional<Rate> /*rate*/) override {}
    PortSharer* sharer() override { return this; }

    void steer(PortId /*port*/, std::span<const Packet> burst, bool /*is_spread*/,
               std::span<LaneId> lanes) override {
        std::ranges::transform(burst, lanes.begin(),
                               [](Packet packet) { return static_cast<LaneId>(packet.note<int>() % 2); });
    }
    Claim claim(Time /*now*/, PortId /*port*/) override { return wanted; }
    void set_rivals(Time /*now*/, PortId /*port*/, Claim others) override { rivals = others; }

    Claim wanted;
    Claim rivals;
    /// Of a pause that is due.
    std::optional<std::uint16_t> quanta;
    int sent = 0;
    std::vector<int> received;

private:
    PacketPool& pool_;
};

struct TwoLanes : testing::Test {
    void make(Pauses pauses = Pauses::software, std::optional<Rate> rate = {}) {
        shared.emplace(Lanes::Shape{2, true, {.pauses = pauses}, microseconds(10)},
                       [&] { return &rings.emplace_back(Lanes::ring_slots); });
        for (LaneId index = 0; index < 2; ++index) {
            lanes.emplace_back(*shared, index, engines.emplace_back(pool), 0, pool).set_rates(rate, {});
        }
    }

    /// Gives the quanta of the pauses that leave.
    std::vector<int> poll(std::initializer_list<std::size_t> polled, Duration span = nanoseconds(400)) {
        std::vector<int> quanta;
        for (const Time end = now + span; now < end; now += nanoseconds(100)) {
            for (const std::size_t lane : polled) {
                std::array<Packet, 8> room;
                for (const Packet packet : std::span{room}.first(lanes[lane].transmit(now, room))) {
                    if (const wire::PfcFrame* pause = wire::PfcFrame::parse(packet.stored())) {
                        quanta.push_back(pause->quanta[3].get());
                    }
                    pool.release(packet);
                }
            }
        }
        return quanta;
    }

    HeapPool pool;
    std::deque<Ring<Packet>> rings;
    std::optional<Lanes> shared;
    std::deque<Sharer> engines;
    std::deque<Lane> lanes;
    Time now = Time{} + seconds(1);
};

TEST_F(TwoLanes, AFullRingStopsTheDeviceAndLosesNothing) {
    make();
    std::vector<int> odd;
    while (lanes[0].takes_more()) {
        std::array burst{pool.allocate(64), pool.allocate(64)};
        burst[0].set_note(0);
        burst[1].set_note(odd.emplace_back(static_cast<int>(odd.size() * 2 + 1)));
        lanes[0].receive(now, burst);
    }
    EXPECT_EQ(odd.size(), Lanes::ring_slots);
    while (lanes[1].receive(now, {}) || lanes[0].receive(now, {})) {
    }
    EXPECT_EQ(engines[1].received, odd);
    EXPECT_EQ(engines[0].received.size(), odd.size());
    EXPECT_TRUE(lanes[0].takes_more());
}

TEST_F(TwoLanes, ThePeerIsPausedUntilTheLastLaneResumesIt) {
    make();
    const auto send = [&](std::size_t lane, std::uint16_t quanta) {
        engines[lane].quanta = quanta;
        return poll({0, 1});
    };
    EXPECT_THAT(send(1, 0xffff), ElementsAre(0xffff));
    EXPECT_THAT(send(0, 0xffff), ElementsAre(0xffff));
    EXPECT_THAT(send(1, 0), ElementsAre(0xffff));
    EXPECT_THAT(send(0, 0), ElementsAre(0));
}

TEST_F(TwoLanes, ANicThatMakesThePausesIsNotReadInTheirPlace) {
    make(Pauses::nic);
    engines[1].quanta = 0xffff;
    EXPECT_THAT(poll({0, 1}), ElementsAre());
    EXPECT_FALSE(lanes[0].takes_more());
    engines[1].quanta = 0;
    EXPECT_THAT(poll({0, 1}), ElementsAre());
    EXPECT_TRUE(lanes[0].takes_more());
}

// At 8 Gb/s a frame takes 1 us, and the link starts with 10 us to make up.

TEST_F(TwoLanes, TheyShareTheRateByWeight) {
    make(Pauses::software, gbps(8));
    engines[0].wanted = {100, 4};
    engines[1].wanted = {300, 4};
    poll({0, 1}, milliseconds(1));
    EXPECT_NEAR(engines[0].sent + engines[1].sent, 1010, 1);
    EXPECT_NEAR(engines[0].sent, 1010 / 4.0, 2);
    EXPECT_EQ(engines[0].rivals, engines[1].wanted);
}

TEST_F(TwoLanes, AHigherRankGoesFirstUnlessItsLaneLeavesTheLinkIdle) {
    make(Pauses::software, gbps(8));
    engines[0].wanted = {1000, 4};
    engines[1].wanted = {1, 7};
    poll({0, 1}, microseconds(100));
    const int at_first = engines[0].sent;
    poll({0, 1}, milliseconds(1));
    EXPECT_EQ(engines[0].sent, at_first);
    poll({0}, milliseconds(1));
    EXPECT_NEAR(engines[0].sent - at_first, 995, 1);
}

}  // namespace
}  // namespace spindrift::dpdk
