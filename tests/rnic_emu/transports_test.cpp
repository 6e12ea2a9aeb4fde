// Each scheme's rule against its paper's arithmetic.
#include <set>

#include <gtest/gtest.h>

#include "rnic_emu/congestion/schemes/dctcp.hpp"
#include "rnic_emu/congestion/schemes/hpcc.hpp"
#include "rnic_emu/congestion/schemes/nscc.hpp"
#include "rnic_emu/congestion/schemes/swift.hpp"
#include "rnic_emu/congestion/schemes/timely.hpp"
#include "rnic_emu/entropy/schemes/oblivious.hpp"
#include "rnic_emu/entropy/schemes/reps.hpp"

namespace spindrift::rnic::congestion {
namespace {

/// Its BDP is 150,000 bytes.
constexpr congestion::Setup fabric{gbps(100), microseconds(12), 4096, true};

Time at(std::int64_t us) {
    return Time{} + microseconds(us);
}

Acked round_at(std::int64_t us, std::int64_t rtt_us, bool is_marked = false) {
    return {.now = at(us),
            .bytes = 4096,
            .rtt = microseconds(rtt_us),
            .is_marked = is_marked,
            .ends_round = true};
}

void report(const Hpcc& hpcc, Hpcc::State& state, std::int64_t us, Duration busy, Duration queue,
            bool ends_round, std::uint16_t path = 9) {
    const wire::Telemetry telemetry{.path = wire::Be16{path},
                                    .hops = {wire::Hop{Duration{32}, at(us), busy, queue}}};
    hpcc.on_acked(state, {.now = at(us), .ends_round = ends_round, .telemetry = &telemetry});
}

TEST(Hpcc, ScalesByTheLoadAndAnswersOneQueueOnce) {
    const Hpcc hpcc{{.additive_increase = Rate{40'000'000}}, fabric};
    Hpcc::State state = hpcc.start();
    report(hpcc, state, 0, {}, microseconds(12), true);
    // A full link and a queue of one BDP make U = 2.
    for (const int us : {12, 24}) {
        report(hpcc, state, us, microseconds(us), microseconds(12), us == 24);
        EXPECT_NEAR(state.rate, 47.54e9, 1e5);
    }
    report(hpcc, state, 36, microseconds(30), {}, true);
    EXPECT_NEAR(state.rate, 47.54e9 * 0.95 / 0.5 + 0.04e9, 1e6);
    EXPECT_DOUBLE_EQ(hpcc.window(state), state.rate / 8 * 12e-6);
}

TEST(Hpcc, ComparesNothingAcrossAChangeOfPathOrInNoTime) {
    const Hpcc hpcc{{}, fabric};
    Hpcc::State state = hpcc.start();
    report(hpcc, state, 0, {}, milliseconds(1), true);
    report(hpcc, state, 0, microseconds(1), milliseconds(1), true);
    report(hpcc, state, 12, microseconds(12), milliseconds(1), true, 17);
    EXPECT_EQ(hpcc.rate(state, at(12)), std::nullopt);
}

TEST(Timely, FollowsTheGradientBetweenItsThresholds) {
    const Timely timely{{}, fabric};
    Timely::State state = timely.start();
    timely.on_acked(state, round_at(0, 60));
    timely.on_acked(state, round_at(70, 70));
    EXPECT_NEAR(state.rate, 100e9 * (1 - 0.8 * 0.875 * 10 / 20), 1);
    timely.on_acked(state, round_at(1070, 1000));
    EXPECT_NEAR(state.rate, 65e9 * (1 - 0.8 * 0.5), 1);
    for (int round = 0; round < 7; ++round) {
        timely.on_acked(state, round_at(1100 + round * 20, 20));
    }
    EXPECT_NEAR(state.rate, 39e9 + 5 * 0.1e9 + 2 * 0.5e9, 1);
}

TEST(Dctcp, CutsByHalfOfAlphaOnceInAWindow) {
    const Dctcp dctcp{{}, fabric};
    Dctcp::State state = dctcp.start();
    dctcp.on_acked(state, round_at(12, 12, true));
    dctcp.on_acked(state, {.now = at(13), .rtt = microseconds(12), .is_marked = true});
    EXPECT_EQ(state.rate, 50e9);
    dctcp.on_acked(state, {.now = at(14), .rtt = microseconds(12)});
    dctcp.on_acked(state, round_at(24, 12));
    EXPECT_DOUBLE_EQ(state.alpha, 15.0 / 16 + 0.5 / 16);
    EXPECT_NEAR(dctcp.window(state), 75'000 + 4096, 1e-6);
}

TEST(Swift, CutsInProportionOnceInAnRttAndPacesBelowOnePacket) {
    const Swift swift{
        {.base_target = microseconds(20), .per_hop = microseconds(5), .flow_scaling_range = Duration{}},
        fabric};
    Swift::State state{10};
    swift.on_acked(state, {.now = at(24), .bytes = 4096, .rtt = microseconds(24), .hops = 1});
    EXPECT_DOUBLE_EQ(state.cwnd, 10.1);
    swift.on_acked(state, round_at(50, 40));
    swift.on_acked(state, round_at(60, 40));
    EXPECT_DOUBLE_EQ(state.cwnd, 10.1 * (1 - 0.8 * 0.5));
    state.cwnd = 0.25;
    EXPECT_DOUBLE_EQ(swift.rate(state, at(60)).value().bits_per_second, 4096 * 8 / 160e-6);
}

TEST(Nscc, ATrimCostsItsPacketUntilQuickAdaptTakesWhatGotThrough) {
    const Nscc nscc{{}, fabric};
    Nscc::State state = nscc.start();
    const double full = 1.5 * 150'000 * 4096 / 4178;
    EXPECT_NEAR(state.cwnd, full, 1e-6);
    const auto trim = [&](std::int64_t us) {
        nscc.on_lost(state,
                     {.now = at(us), .cause = Lost::Cause::trim, .bytes = 4096, .bytes_in_flight = 50'000});
    };
    trim(12);
    EXPECT_NEAR(state.cwnd, full - 4096, 1e-6);
    for (int packet = 0; packet < 3; ++packet) {
        nscc.on_acked(state, round_at(13, 13, true));
    }
    trim(34);
    trim(35);
    EXPECT_EQ(state.cwnd, 3 * 4096);
}

TEST(Nscc, AMarkCutsOnlyWithDelayAndDelayAloneAddsAFairShare) {
    const Nscc nscc{{}, fabric};
    const auto after = [&](std::int64_t rtt_us, bool is_marked) {
        Nscc::State state{.cwnd = 81'920, .base_rtt = microseconds(12), .average_delay = 12e-6};
        nscc.on_acked(state, round_at(100, rtt_us, is_marked));
        return state.cwnd - 0.15 * 4096;
    };
    EXPECT_NEAR(after(15, true), 81'920, 1e-6);
    EXPECT_NEAR(after(24, true), 81'920 * (1 - 0.8 * 3 / 12), 1e-6);
    EXPECT_NEAR(after(24, false), 81'920 + 5 * 4096 / 20.0, 1e-6);
    EXPECT_NEAR(after(15, false), 81'920 + 4 * 4096 * 0.5 / 20, 1e-6);
}

TEST(Oblivious, UsesEachValueOnceInACycle) {
    entropy::Oblivious source{{.values = 16}, {}};
    entropy::Oblivious::State state;
    for (int cycle = 0; cycle < 3; ++cycle) {
        std::set<entropy::Value> values;
        for (int packet = 0; packet < 16; ++packet) {
            values.insert(source.next(state));
        }
        EXPECT_TRUE(values.size() == 16 && *values.rbegin() == 15);
    }
}

TEST(Reps, ReusesUnmarkedValuesInOrderAndKeepsToThemWhileFrozen) {
    using entropy::Reps;
    Reps reps{{.values = 100}, {}};
    Reps::State state;
    for (entropy::Value value = 1000; value < 1010; ++value) {
        Reps::on_receipt(state, at(0), value, value == 1005);
    }
    for (const entropy::Value value :
         std::to_array<entropy::Value>({1001, 1002, 1003, 1004, 1006, 1007, 1008, 1009})) {
        EXPECT_EQ(reps.next(state), value);
    }
    EXPECT_LT(reps.next(state), 100);

    const auto count_new = [&] {
        int count = 0;
        for (int packet = 0; packet < 64; ++packet) {
            count += reps.next(state) < 100 ? 1 : 0;
            Reps::on_receipt(state, at(0), 1000, packet % 2 == 0);
        }
        return count;
    };
    reps.on_timeout(state, at(100));
    EXPECT_EQ(count_new(), 0);
    Reps::on_receipt(state, at(10'100), 1000, false);
    EXPECT_GE(count_new(), 8);
    EXPECT_EQ(reps.counters().freezes, 1);
}

}  // namespace
}  // namespace spindrift::rnic::congestion
