#include "common/core/random.hpp"
#include "common/wire/icmp.hpp"
#include "tests/switch/rig.hpp"

namespace spindrift::test {
namespace {

class Garbage : public SwitchTest {};
ON_BOTH_LAYOUTS(Garbage);

template <typename T, std::size_t Count>
T pick(Random& random, const std::array<T, Count>& choices) {
    return choices[random.below(Count)];
}

FrameBytes valid_frame(Random& random) {
    const auto addresses =
        random.chance(0.5)
            ? std::array{"198.18.0.1", "198.18.0.10", "198.18.0.11", "198.18.1.1", "192.0.2.1", "192.0.2.2"}
            : std::array{"2001:db8::1", "2001:db8::10", "2001:db8::11", "2001:db8:1::1", "ff02::1", "::"};
    const std::array macs{switch_mac, switch_mac, mac(1), mac(2), wire::MacAddress::broadcast()};
    const Headers headers{.source_mac = pick(random, macs),
                          .destination_mac = pick(random, macs),
                          .vlan = pick(random, std::array<std::optional<std::uint16_t>, 5>{0, 10}),
                          .source = ip(pick(random, addresses)),
                          .destination = ip(pick(random, addresses)),
                          .traffic_class = static_cast<std::uint8_t>(random.next()),
                          .hop_limit = pick(random, std::array<std::uint8_t, 4>{1, 2, 64, 255})};
    switch (random.below(5)) {
        case 0:
            return neighbour_request(headers);
        case 1:
            return neighbour_reply(headers);
        case 2:
            return echo_request(headers, random.below(2000));
        case 3:
            return udp_frame(headers, random.below(100));
        default:
            return roce_frame(headers, random.below(500) * 4);
    }
}

/// Damages the headers. Mending the checksums afterwards lets the damage reach the code behind them.
FrameBytes damaged(Random& random, FrameBytes bytes) {
    const wire::Frame frame = parsed(bytes);
    for (std::uint64_t flips = random.below(4); flips > 0; --flips) {
        bytes[random.below(std::min<std::size_t>(bytes.size(), 90))] = static_cast<std::byte>(random.next());
    }
    if (frame.is_ipv4() && random.chance(0.8)) {
        frame.ipv4().compute_checksum();
    } else if (frame.network == wire::Network::ipv6 && frame.protocol() == wire::ip_protocol::icmpv6) {
        wire::Be16& checksum = wire::view_as<wire::IcmpHeader>(frame.ip_payload().data()).checksum;
        checksum.set(0);
        checksum =
            wire::checksum_of(wire::sum_words(frame.ip_payload()) +
                              wire::sum_pseudo_header(frame.source(), frame.destination(), frame.protocol(),
                                                      static_cast<std::uint16_t>(frame.ip_payload().size())));
    }
    bytes.resize(random.chance(0.1) ? random.below(bytes.size()) : bytes.size());
    return bytes;
}

TEST_P(Garbage, NeverLeaksSticksOrComesOutMalformed) {
    switching::Settings settings = tor_with(2);
    settings.ports[1].vlan = 10;
    settings.ports[1].mtu = 1500;
    settings.ports[2].rate = mbps(1);
    settings.ports[3] = {.addresses = {prefix("192.0.2.1/30")}, .peer = ip("192.0.2.2")};
    settings.buffer = kibibytes(64);
    settings.mac_table_size = 32;
    settings.mac_ageing = seconds(1);
    for (std::uint64_t seed = 1; seed <= 4; ++seed) {
        SCOPED_TRACE("seed " + std::to_string(seed));
        Random random{seed};
        Rig rig{laid_out(settings)};
        const auto check = [](Output output) {
            for (Sent& sent : output) {
                ASSERT_NO_THROW(parsed(sent.frame)) << testing::PrintToString(sent);
            }
        };
        for (int step = 0; step < 2000; ++step) {
            std::vector<FrameBytes> burst(1 + random.below(8));
            std::ranges::generate(burst, [&] { return damaged(random, valid_frame(random)); });
            check(rig.inject(static_cast<PortId>(random.below(4)), burst));
            check(rig.run_for(microseconds(static_cast<std::int64_t>(random.below(3000)))));
            check(rig.set_link(static_cast<PortId>(random.below(4)), random.chance(0.95)));
        }
        check(rig.run_until_idle());
        EXPECT_EQ(rig.held_packets(), 0);
        for (const char* reason : {"truncated", "bad_ip_header", "bad_ip_checksum", "bad_roce_header"}) {
            EXPECT_TRUE(rig.drops().contains(reason)) << reason;
        }

        rig.set_routes({{prefix("0.0.0.0/0"), {2}}});
        rig.set_link(2, true);
        const Headers good{mac(1), switch_mac, {}, 0, ip("198.18.0.10"), ip("198.18.1.10")};
        rig.run_for(seconds(1));
        EXPECT_EQ(rig.inject(0, roce_frame(good)), (Output{{2, roce_frame(routed(good, spine_mac(2)))}}));
    }
}

}  // namespace
}  // namespace spindrift::test
