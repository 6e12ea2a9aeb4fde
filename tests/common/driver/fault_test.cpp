#include "common/driver/fault.hpp"

#include <gmock/gmock.h>

#include "common/core/corruption.hpp"
#include "common/core/heap_pool.hpp"
#include "tests/support/frames.hpp"

namespace spindrift {
namespace {

/// Sends frames numbered from 0, one each microsecond, and gives the numbers of those that came through.
std::vector<int> survivors(const std::vector<Fault>& faults, int count, std::uint64_t seed = 1) {
    HeapPool pool;
    FaultStage stage{faults, seed, pool};
    std::vector<int> through;
    for (int number = 0; number < count; ++number) {
        const Time now = Time{} + microseconds(number);
        Packet packet = pool.allocate(64);
        packet.set_note(number);
        stage.push(now, {&packet, 1});
        if (stage.pull(now, {&packet, 1}) == 1) {
            through.push_back(packet.note<int>());
            pool.release(packet);
        }
    }
    EXPECT_EQ(stage.lost(), count - through.size());
    EXPECT_EQ(pool.in_use(), 0);
    return through;
}

TEST(Fault, LosesItsShareAndKeepsTheOrder) {
    const auto through = survivors({{"flaky", Loss{0.01}}}, 100'000);
    EXPECT_NEAR(static_cast<double>(through.size()), 99'000, 150);
    EXPECT_TRUE(std::ranges::is_sorted(through));
}

TEST(Fault, ActsFromItsStartAndBeforeItsEnd) {
    EXPECT_THAT(survivors({{"outage", Loss{1}, microseconds(2), microseconds(5)}}, 7),
                testing::ElementsAre(0, 1, 5, 6));
}

TEST(Fault, TheSeedDecidesWhichFramesAreLost) {
    const std::vector<Fault> faults{{"flaky", Loss{0.5}}};
    EXPECT_EQ(survivors(faults, 100, 7), survivors(faults, 100, 7));
    EXPECT_NE(survivors(faults, 100, 7), survivors(faults, 100, 8));
}

TEST(Fault, AnotherFaultDoesNotChangeWhatThisOneDraws) {
    EXPECT_EQ(survivors({{"flaky", Loss{0.5}}}, 100),
              survivors({{"none", Loss{0}}, {"flaky", Loss{0.5}}}, 100));
}

TEST(Fault, ReleasesWhatWasNeverPulled) {
    HeapPool pool;
    {
        FaultStage stage{{}, 1, pool};
        stage.push(Time{}, std::array{pool.allocate(64)});
        EXPECT_EQ(stage.next_departure(), Time{});
    }
    EXPECT_EQ(pool.in_use(), 0);
}

using testing::ElementsAre;
using wire::Opcode;

test::FrameBytes packet_of(Opcode opcode, std::uint32_t psn, std::uint8_t first_byte = 0) {
    test::FrameBytes body(16);
    body[0] = std::byte{first_byte};
    return test::roce_frame({.source = test::ip("198.18.0.1"), .destination = test::ip("198.18.0.2")},
                            wire::Bth::make(opcode, 2, wire::Psn{psn}), body);
}

std::vector<test::FrameBytes> sends(std::initializer_list<std::uint32_t> psns) {
    std::vector<test::FrameBytes> frames;
    for (const std::uint32_t psn : psns) {
        frames.push_back(packet_of(Opcode::send_only, psn));
    }
    return frames;
}

/// Sends a frame each microsecond, and gives all that ever comes out.
std::vector<test::FrameBytes> through(const Fault& fault, const std::vector<test::FrameBytes>& frames) {
    HeapPool pool;
    FaultStage stage{{&fault, 1}, 1, pool};
    Time now;
    for (const test::FrameBytes& frame : frames) {
        stage.push(now, std::array{test::to_packet(pool, frame)});
        now += microseconds(1);
    }
    std::vector<test::FrameBytes> out;
    for (Packet packet{}; stage.pull(now + seconds(1), {&packet, 1}) == 1;) {
        out.push_back(test::take_bytes(pool, packet));
    }
    EXPECT_EQ(pool.in_use(), 0);
    return out;
}

TEST(Fault, EachEntryOfADropLosesOnePacket) {
    EXPECT_EQ(through({"f", Drop{.psn = {7, 5, 7}}}, sends({5, 6, 7, 5, 7, 7})), sends({6, 5, 7}));
    auto frames = sends({1, 2, 3});
    frames.insert(frames.begin(), packet_of(Opcode::ud_send_only, 0));
    EXPECT_THAT(through({"f", Drop{.nth = {3, 1}}}, frames), ElementsAre(frames[0], frames[2]));
}

TEST(Fault, AMatchSparesEverythingElse) {
    const std::vector frames{
        packet_of(Opcode::read_response_only, 1), packet_of(Opcode::acknowledge, 1, 0x1f),
        packet_of(Opcode::acknowledge, 1, 0x60),  packet_of(Opcode::cnp, 0),
        packet_of(Opcode::ud_send_only, 0),       test::pattern(60)};
    for (const Match match : {Match::data, Match::ack, Match::nak, Match::cnp}) {
        auto expected = frames;
        expected.erase(expected.begin() + static_cast<int>(match));
        EXPECT_EQ(through({.name = "f", .effect = Loss{1}, .match = match}, frames), expected);
    }
}

TEST(Fault, ADuplicateFollowsItsOriginal) {
    EXPECT_EQ(through({"f", Duplicate{}}, sends({1, 2})), sends({1, 1, 2, 2}));
}

TEST(Fault, LaterFramesOvertakeADelayedOne) {
    EXPECT_EQ(through({"f", Delay{nanoseconds(2500)}, {}, microseconds(2)}, sends({0, 1, 2, 3, 4})),
              sends({2, 0, 3, 1, 4}));
}

TEST(Fault, CorruptionFailsTheIcrcAndSparesTheHeaders) {
    const test::FrameBytes sent = packet_of(Opcode::send_only, 1);
    auto received = through({"f", Corrupt{}}, std::vector(200, sent));
    ASSERT_EQ(received.size(), 200);
    for (test::FrameBytes& bytes : received) {
        const wire::Frame frame = test::parsed(bytes);
        EXPECT_FALSE(wire::icrc_is_valid(frame));
        EXPECT_TRUE(std::equal(frame.data, frame.payload(), sent.data()));
    }
}

TEST(Fault, ACopyOfACorruptElidedPacketIsCorruptToo) {
    HeapPool pool;
    FaultStage stage{std::vector<Fault>{{"bad", Corrupt{}}, {"twice", Duplicate{}}}, 1, pool};
    const Packet sent = test::to_packet(pool, packet_of(Opcode::send_only, 1));
    sent.set_elided_length(54, sent.length());
    EXPECT_TRUE(is_intact(sent, {}));
    stage.push(Time{}, {&sent, 1});
    std::array<Packet, 2> out{};
    ASSERT_EQ(stage.pull(Time{}, out), 2);
    EXPECT_FALSE(is_intact(out[0], {}));
    EXPECT_FALSE(is_intact(out[1], {}));
    pool.release(out);
}

TEST(Fault, OverlappingOutagesAreOne) {
    const std::vector<Fault> faults{{"late", Down{}, seconds(2), seconds(4)},
                                    {"early", Down{}, seconds(1), seconds(3)}};
    EXPECT_THAT(link_changes(faults, gbps(1)),
                ElementsAre(testing::FieldsAre(Time{} + seconds(1), false, gbps(1)),
                            testing::FieldsAre(Time{} + seconds(4), true, gbps(1))));
}

}  // namespace
}  // namespace spindrift
