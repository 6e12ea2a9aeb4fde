// Trimming, telemetry, and marking by class.
#include "common/net/telemetry.hpp"
#include "common/wire/icrc.hpp"
#include "tests/switch/rig.hpp"

namespace spindrift::test {
namespace {

using namespace switching;
using namespace wire;

class Trimming : public SwitchTest {};
class Stamping : public SwitchTest {};
ON_BOTH_LAYOUTS(Trimming);
ON_BOTH_LAYOUTS(Stamping);

/// Its frames of 1,058 bytes take 8.656 us each.
Settings lossy_tor() {
    Settings settings = tor_with(1);
    settings.pfc.enabled = false;
    settings.ecn.enabled = false;
    settings.ports[2].rate = gbps(1);
    return settings;
}

FrameBytes packet(std::uint32_t psn, std::uint32_t bits, std::uint8_t dscp = 26, bool is_ipv6 = false) {
    const Headers headers{.source_mac = mac(1),
                          .destination_mac = switch_mac,
                          .source = ip(is_ipv6 ? "2001:db8::10" : "198.18.0.10"),
                          .destination = ip(is_ipv6 ? "2001:db8:1::10" : "198.18.1.10"),
                          .traffic_class = traffic_class(dscp, Ecn::ect0)};
    Bth bth = Bth::make(Opcode::send_middle, 7, Psn{psn});
    set_bits(bth, bits);
    FrameBytes body = pattern(1000);
    store(body.data(), Telemetry{});
    return roce_frame(headers, bth, body);
}

Output send_ten(Rig& rig, auto make) {
    std::vector<FrameBytes> frames;
    frames.reserve(10);
    for (std::uint32_t psn = 0; psn < 10; ++psn) {
        frames.push_back(make(psn));
    }
    Output output = rig.inject(0, frames);
    std::ranges::move(rig.run_until_idle(), std::back_inserter(output));
    return output;
}

TEST_P(Trimming, WhatDoesNotFitGoesAheadAsASoundHeader) {
    for (const bool is_ipv6 : {false, true}) {
        Settings settings = lossy_tor();
        settings.trim = {.enabled = true, .depth = Bytes{4400}};
        Rig rig{laid_out(settings)};
        Output output =
            send_ten(rig, [&](std::uint32_t psn) { return packet(psn, bth_bit::may_trim, 26, is_ipv6); });
        ASSERT_EQ(output.size(), 10);
        std::uint32_t psns = 0;
        for (std::size_t index = 0; index < output.size(); ++index) {
            const Frame frame = parsed(output[index].frame);
            EXPECT_TRUE(icrc_is_valid(frame));
            EXPECT_EQ(frame.bth().opcode, index < 6 ? Opcode::trimmed : Opcode::send_middle);
            EXPECT_EQ(frame.dscp(), index < 6 ? 48 : 26);
            psns |= 1U << frame.bth().psn().value();
        }
        EXPECT_EQ(psns, 0x3ff);
        EXPECT_EQ(output[0].frame.size(), is_ipv6 ? 86 : 66);
        EXPECT_EQ(rig.snapshot().counters.trimmed, 6);
        EXPECT_EQ(rig.drops(), DropCounts{});
    }
}

TEST_P(Trimming, SparesAPacketThatDoesNotAllowItAndHidesNoCorruption) {
    Settings settings = lossy_tor();
    settings.trim = {.enabled = true, .depth = Bytes{1100}};
    Rig rig{laid_out(settings)};
    EXPECT_EQ(send_ten(rig, [](std::uint32_t psn) { return packet(psn, bth_bit::wants_receipt); }).size(),
              10);
    const Output corrupt = send_ten(rig, [](std::uint32_t psn) {
        FrameBytes bytes = packet(psn, bth_bit::may_trim);
        bytes[500] ^= std::byte{1};
        return bytes;
    });
    EXPECT_EQ(corrupt.size(), 1);
    EXPECT_EQ(rig.snapshot().counters.trimmed, 0);
}

TEST_P(Stamping, APortAddsItsLoadAndItsQueueAndKeepsTheIcrc) {
    Rig rig{laid_out(lossy_tor())};
    Output output = send_ten(rig, [](std::uint32_t psn) { return packet(psn, bth_bit::has_telemetry); });
    ASSERT_EQ(output.size(), 10);
    const auto telemetry = [&](std::size_t index) {
        const Frame frame = parsed(output[index].frame);
        EXPECT_TRUE(icrc_is_valid(frame));
        return *Telemetry::in(frame, frame.datagram_end);
    };
    EXPECT_EQ(telemetry(2).hop_count(), 1);
    EXPECT_EQ(telemetry(2).path, telemetry(7).path);
    EXPECT_NEAR(telemetry(2).hops[0].queue().microseconds(), 7 * 8.464, 0.17);
    EXPECT_NEAR(telemetry(7).hops[0].time_since(telemetry(2).hops[0]).microseconds(), 5 * 8.656, 0.17);
    EXPECT_NEAR(telemetry(7).hops[0].busy_since(telemetry(2).hops[0]).microseconds(), 5 * 8.656, 0.17);
}

TEST_P(Stamping, APayloadThatOnlyLooksLikeItIsLeftAlone) {
    Rig rig{laid_out(lossy_tor())};
    for (Sent& sent : send_ten(
             rig, [](std::uint32_t psn) { return packet(psn, psn == 0 ? bth_bit::has_telemetry : 0); })) {
        const Frame frame = parsed(sent.frame);
        EXPECT_EQ(view_as<Telemetry>(frame.payload()).hop_count(), frame.bth().psn() == Psn{0} ? 1 : 0);
    }
}

TEST(MarkingByClass, TwoClassesOfOneQueueHaveTheirOwnThresholds) {
    Settings settings = lossy_tor();
    settings.class_ecn = {{10, {.kmin = Bytes{10'000}, .kmax = Bytes{10'000}, .at_rate = gbps(5)}}};
    Rig rig{settings};
    for (Sent& sent :
         send_ten(rig, [](std::uint32_t psn) { return packet(psn, 0, psn % 2 == 0 ? 10 : 26); })) {
        const Frame frame = parsed(sent.frame);
        EXPECT_EQ(frame.ecn() == Ecn::ce, frame.dscp() == 10 && frame.bth().psn().value() < 8);
    }
}

}  // namespace
}  // namespace spindrift::test
