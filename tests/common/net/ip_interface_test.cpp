#include "common/net/ip_interface.hpp"

#include <gtest/gtest.h>

#include "common/core/heap_pool.hpp"
#include "tests/support/frames.hpp"

namespace spindrift {
namespace {

using namespace test;
using Frames = std::vector<FrameBytes>;
using Kind = NeighbourEvent::Kind;

/// Runs with IPv4 and with IPv6.
class Interface : public testing::TestWithParam<std::string> {
protected:
    static wire::IpAddress host(int number) { return ip(GetParam() + std::to_string(number)); }
    static Headers from(std::uint16_t number) {
        return {.source_mac = mac(number),
                .destination_mac = mac(1),
                .source = host(number),
                .destination = host(1)};
    }

    bool inject(const FrameBytes& bytes) {
        const Packet packet = to_packet(pool, bytes);
        wire::Frame frame;
        const bool is_understood =
            packet.parse(frame) == wire::ParseError::none && interface.receive(now, packet, frame);
        pool.release(packet);
        return is_understood;
    }

    void run_until_idle() {
        while (interface.next_deadline() != Time::never()) {
            now = interface.next_deadline();
            interface.advance(now);
        }
    }

    Frames take_sent() { return std::exchange(sent, {}); }

    HeapPool pool;
    Time now;
    Frames sent;
    std::vector<NeighbourEvent> events;
    IpInterface interface{{.mac = mac(1),
                           .addresses = {prefix("198.18.0.1/24"), prefix("2001:db8::1/64")},
                           .max_neighbours = 4},
                          pool,
                          [this](Time, Packet packet) { sent.push_back(take_bytes(pool, packet)); },
                          [this](Time, const NeighbourEvent& event) { events.push_back(event); }};
    NeighbourTable& neighbours = interface.neighbours();
};

INSTANTIATE_TEST_SUITE_P(, Interface, testing::Values("198.18.0.", "2001:db8::"),
                         [](const auto& run) { return run.index == 0 ? "ipv4" : "ipv6"; });

TEST_P(Interface, AnswersARequestAndLearnsItsSender) {
    EXPECT_TRUE(inject(neighbour_request(from(2))));
    EXPECT_EQ(take_sent(), Frames{neighbour_reply(reversed(from(2)))});
    EXPECT_EQ(neighbours.resolve(now, host(2)), LinkAddress{mac(2)});
    EXPECT_EQ(interface.next_deadline(), Time::never());
}

TEST_P(Interface, IgnoresOtherAddressesAndOtherVlans) {
    Headers other = from(2);
    other.destination = host(3);
    Headers tagged = from(2);
    tagged.vlan = 7;
    for (const Headers& headers : {other, tagged}) {
        EXPECT_FALSE(inject(neighbour_request(headers)));
        EXPECT_FALSE(inject(echo_request(headers)));
    }
    EXPECT_FALSE(inject(neighbour_reply(other)));
    EXPECT_TRUE(sent.empty());
    EXPECT_EQ(neighbours.size(), 0);
}

TEST_P(Interface, AnswersAPingOfAnyLengthWithARightChecksum) {
    for (const std::size_t length : {0, 33, 8000}) {
        EXPECT_TRUE(inject(echo_request(from(2), length)));
        EXPECT_EQ(take_sent(), Frames{echo_reply(reversed(from(2)), length)});
    }
    FrameBytes corrupt = echo_request(from(2));
    corrupt.back() ^= std::byte{1};
    EXPECT_FALSE(inject(corrupt));
}

TEST_P(Interface, ResolvesAndReportsEachChangeOnce) {
    EXPECT_FALSE(neighbours.resolve(now, host(2)));
    EXPECT_FALSE(neighbours.resolve(now, host(2)));
    EXPECT_EQ(take_sent(), Frames{neighbour_request(reversed(from(2)))});

    Headers moved = from(2);
    moved.source_mac = mac(9);
    for (const Headers& headers : {from(2), from(2), moved}) {
        inject(neighbour_reply(headers));
    }
    ASSERT_EQ(events.size(), 2);
    EXPECT_EQ(events[0].link.mac, mac(2));
    EXPECT_EQ(events[1].link.mac, mac(9));
    EXPECT_EQ(interface.next_deadline(), Time::never());
}

TEST_P(Interface, BacksOffAndThenGivesUp) {
    neighbours.resolve(now, host(2));
    EXPECT_EQ(interface.next_deadline(), Time{} + milliseconds(10));
    run_until_idle();
    EXPECT_EQ(sent.size(), NeighbourTable::max_requests);
    EXPECT_EQ(now, Time{} + milliseconds(3130));
    ASSERT_EQ(events.size(), 1);
    EXPECT_EQ(events[0].kind, Kind::unreachable);
    EXPECT_EQ(neighbours.size(), 0);
}

TEST_P(Interface, UsesAnOldEntryWhileItAsksAgain) {
    inject(neighbour_request(from(2)));
    sent.clear();
    now += NeighbourTable::reachable_time;
    EXPECT_EQ(neighbours.resolve(now, host(2)), LinkAddress{mac(2)});
    EXPECT_EQ(take_sent(), Frames{neighbour_request(reversed(from(2)))});
    run_until_idle();
    EXPECT_FALSE(neighbours.find(host(2)));
}

TEST_P(Interface, AsksAgainWhenInDoubtOrWhenTheLinkComesUp) {
    inject(neighbour_request(from(2)));
    sent.clear();
    neighbours.doubt(now, host(2));
    neighbours.restart_requests(now);
    EXPECT_EQ(take_sent(), Frames(2, neighbour_request(reversed(from(2)))));
    inject(neighbour_reply(from(2)));
    EXPECT_EQ(interface.next_deadline(), Time::never());
}

TEST_P(Interface, NeverChangesAStaticEntry) {
    neighbours.set_static(host(2), {mac(9)});
    inject(neighbour_reply(from(2)));
    EXPECT_EQ(neighbours.resolve(now + seconds(1000), host(2)), LinkAddress{mac(9)});
    EXPECT_TRUE(sent.empty() && events.empty());
}

TEST_P(Interface, AFullTableMakesRoomOnlyForWhatItIsAskedFor) {
    for (std::uint16_t number = 2; number < 10; ++number) {
        now += milliseconds(1);
        inject(neighbour_request(from(number)));
    }
    EXPECT_EQ(neighbours.size(), 4);
    EXPECT_FALSE(neighbours.find(host(9)));

    neighbours.resolve(now, host(9));
    inject(neighbour_reply(from(9)));
    EXPECT_EQ(neighbours.size(), 4);
    EXPECT_TRUE(neighbours.find(host(9)));
    EXPECT_FALSE(neighbours.find(host(2)));
}

TEST(Ipv6Addresses, FollowFromTheMacAndTheTarget) {
    EXPECT_EQ(wire::link_local_address(mac(0x1234)), ip("fe80::ff:feaa:1234"));
    const wire::IpAddress group = wire::solicited_node_address(ip("2001:db8::a:bbcc:ddee"));
    EXPECT_EQ(group, ip("ff02::1:ffcc:ddee"));
    EXPECT_EQ(to_string(wire::multicast_mac(group)), "33:33:ff:cc:dd:ee");
}

}  // namespace
}  // namespace spindrift
