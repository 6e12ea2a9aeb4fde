// How one switch builds, refuses and ends multicast groups.
#include "common/net/control_frames.hpp"
#include "common/net/group_message.hpp"
#include "tests/switch/multicast_rack.hpp"
#include "tests/switch/rig.hpp"

namespace spindrift::test {
namespace {

using namespace switching;
using Kind = wire::GroupKind;
using Reason = wire::GroupReason;

class Registration : public SwitchTest {};
ON_BOTH_LAYOUTS(Registration);

/// The port that each message left by, and what it says.
using Replies = std::vector<std::tuple<PortId, Kind, Reason>>;

/// The first is the leader.
GroupMessage enrolment(const std::vector<PortId>& ports, std::uint32_t group = 0) {
    GroupMessage message{.kind = Kind::enrol, .group = group_address(group), .token = 77U + ports.front()};
    std::ranges::transform(ports, std::back_inserter(message.members), member_on);
    return message;
}

Replies ask(Rig& rig, PortId from, const GroupMessage& message) {
    const UdpAddressing addressing{
        mac(from + 1), {Settings{}.mac}, member_on(from).address, message.group, wire::group_port};
    Replies replies;
    for (const Sent& sent : rig.inject(from, make_udp(rig.pool(), addressing, message.encode()))) {
        const Packet packet = to_packet(rig.pool(), sent.frame);
        wire::Frame frame;
        packet.parse(frame);
        const auto payload = udp_payload(packet, frame);
        const GroupMessage reply =
            (payload ? GroupMessage::decode(*payload) : std::nullopt).value_or(GroupMessage{});
        EXPECT_EQ(frame.destination(), member_on(sent.port).address);
        EXPECT_EQ(reply.group, message.group);
        replies.emplace_back(sent.port, reply.kind, reply.reason);
        rig.pool().release(packet);
    }
    return replies;
}

Replies each(Kind kind, const std::vector<PortId>& ports) {
    Replies replies;
    for (const PortId port : ports) {
        replies.emplace_back(port, kind, Reason::none);
    }
    return replies;
}

Replies refused(PortId port, Reason reason) {
    return {{port, Kind::refuse, reason}};
}

/// The ports that a packet to the group reaches.
std::vector<PortId> reach(Rig& rig, PortId from, std::uint32_t psn = 0, std::uint32_t group = 0) {
    const auto bth = wire::Bth::make(wire::Opcode::send_only, wire::group_qpn, wire::Psn{psn});
    std::vector<PortId> ports;
    for (const Sent& sent :
         rig.inject(from, roce_frame(to_group(from, group_address(group)), bth, pattern(64)))) {
        ports.push_back(sent.port);
    }
    return ports;
}

TEST_P(Registration, MembersAreInvitedRemovedAndToldOfTheEnd) {
    Rig rig{laid_out(rack_of(4))};
    const GroupMessage group = enrolment({1, 0, 2});
    EXPECT_EQ(ask(rig, 1, group), each(Kind::invite, {0, 2}));
    EXPECT_EQ(ask(rig, 1, group), each(Kind::invite, {0, 2})) << "a retry";
    EXPECT_EQ(reach(rig, 1), (std::vector<PortId>{0, 2}));

    EXPECT_EQ(ask(rig, 3, group.with(Kind::remove, {member_on(2)})), refused(3, Reason::not_a_member));
    EXPECT_EQ(ask(rig, 1, group.with(Kind::remove, {member_on(2)})),
              (Replies{{1, Kind::done, Reason::none}, {2, Kind::ended, Reason::none}}));
    EXPECT_EQ(reach(rig, 1, 1), std::vector<PortId>{0});

    EXPECT_EQ(ask(rig, 0, group.with(Kind::teardown)), refused(0, Reason::not_a_member));
    EXPECT_EQ(ask(rig, 1, group.with(Kind::teardown)),
              (Replies{{0, Kind::ended, Reason::none}, {1, Kind::done, Reason::none}}));
    EXPECT_EQ(ask(rig, 1, group.with(Kind::teardown)), each(Kind::done, {1})) << "a retry";
    EXPECT_EQ(rig.snapshot().counters.multicast_groups, 0);
}

TEST_P(Registration, ARefusalHasItsReasonAndLeavesTheGroupAlone) {
    Settings settings = rack_of(4);
    settings.groups = {group_of(2, 9)};
    Rig rig{laid_out(settings)};
    ask(rig, 0, enrolment({0, 1}));
    GroupMessage contradiction = enrolment({0, 1});
    ++contradiction.members[1].rkey;
    GroupMessage far = enrolment({0, 1}, 1);
    far.members[1].address = ip("192.0.2.1");

    EXPECT_EQ(ask(rig, 0, enrolment({0}, 1)), refused(0, Reason::malformed));
    EXPECT_EQ(ask(rig, 0, enrolment({0, 1, 1}, 1)), refused(0, Reason::malformed));
    EXPECT_EQ(ask(rig, 2, enrolment({2, 3})), refused(2, Reason::address_in_use));
    EXPECT_EQ(ask(rig, 0, enrolment({0, 1}, 9)), refused(0, Reason::address_in_use));
    EXPECT_EQ(ask(rig, 0, enrolment({0, 1}, 9).with(Kind::teardown)), refused(0, Reason::declared));
    EXPECT_EQ(ask(rig, 0, contradiction), refused(0, Reason::conflict));
    EXPECT_EQ(ask(rig, 0, far), refused(0, Reason::no_route));
    EXPECT_EQ(ask(rig, 3, enrolment({0, 3})), refused(3, Reason::not_a_member));
    EXPECT_EQ(reach(rig, 0), std::vector<PortId>{1});
    EXPECT_EQ(ask(rig, 0, enrolment({0, 2})), refused(0, Reason::has_begun));
    EXPECT_EQ(rig.snapshot().counters.multicast_groups, 2);
    EXPECT_EQ(rig.snapshot().counters.multicast_refusals, 9);
}

TEST_P(Registration, OnlyAnIdleGroupGivesWayInAFullTable) {
    Settings settings = rack_of(4);
    settings.cepheus = {.max_groups = 2, .idle_timeout = seconds(8)};
    Rig rig{laid_out(settings)};
    ask(rig, 0, enrolment({0, 1}, 0));
    ask(rig, 0, enrolment({0, 1}, 1));
    EXPECT_EQ(ask(rig, 2, enrolment({2, 3}, 2)), refused(2, Reason::table_full));
    rig.run_for(seconds(5));
    reach(rig, 0);
    rig.run_for(seconds(5));

    EXPECT_EQ(ask(rig, 2, enrolment({2, 3}, 2)), each(Kind::invite, {3}));
    EXPECT_EQ(reach(rig, 0, 1), std::vector<PortId>{1});
    EXPECT_EQ(reach(rig, 0, 0, 1), std::vector<PortId>{});
    rig.run_for(seconds(9));
    EXPECT_EQ(ask(rig, 2, enrolment({2, 3})), each(Kind::invite, {3})) << "an idle group's address is free";
}

}  // namespace
}  // namespace spindrift::test
