// How a scenario's declared groups and broadcasts are planned, and how their results are merged.
#include <deque>

#include <gmock/gmock.h>

#include "apps/scenario/plan.hpp"

namespace spindrift::apps {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::string_view scenario = R"(
topology = { kind = "fat-tree", k = 4 }
[multicast.g]
address = "198.19.0.1"
members = [{ host = 0, qpn = 17 }, { address = 2, qpn = 18 }, { host = 5, qpn = 19 }, { host = 15, qpn = 20 }]
[workload.w]
kind = "broadcast"
from = 5
)";

FabricPlan plan_of(const std::vector<std::string>& overrides = {}, std::string_view text = scenario) {
    auto document = config::Document::from_text(text, "s.toml", overrides);
    return {document, "s.toml", Clock::virtual_time};
}

workload::Part broadcast_of(const FabricPlan& plan, std::size_t part = 0) {
    return plan.host_settings(5).workloads.at(part).part;
}

wire::IpAddress address_of(const FabricPlan& plan, NodeId host) {
    return plan.workloads().hosts[host].address;
}

TEST(DeclaredGroups, GetOneTreeThatReachesEachMemberOnce) {
    const FabricPlan plan = plan_of({}, config::effective_config(plan_of().scenario()));
    const Topology& topology = plan.topology();
    std::size_t switches = 0;
    std::size_t ports = 0;
    std::size_t members = 0;
    for (NodeId node = topology.host_count(); node < topology.node_count(); ++node) {
        for (const switching::DeclaredGroup& group : plan.switch_settings(node).groups) {
            ++switches;
            ports += group.ports.size();
            members += group.is_complete ? group.members.size() : 0;
            for (const PortId port : group.ports) {
                const LinkEnd peer = topology.link_at(node, port).peer_of(node);
                EXPECT_THAT(plan.switch_settings(peer.node).groups.at(0).ports, testing::Contains(peer.port));
            }
        }
    }
    // Four leaves, an aggregation switch in each of three pods, and one core.
    EXPECT_EQ(switches, 8);
    EXPECT_EQ(ports, 2 * 7);
    EXPECT_EQ(members, 4 * 4);
    EXPECT_EQ(plan.host_settings(2).memberships.at(0).qpn, 18);
}

TEST(BroadcastPlan, FindsItsReceiversAndAFreeAddress) {
    EXPECT_EQ(broadcast_of(plan_of())->peers().size(), 15);
    const FabricPlan spread = plan_of({"workload.w.members=4", "workload.x={kind='broadcast', from=5}"});
    EXPECT_THAT(broadcast_of(spread)->peers(),
                ElementsAre(address_of(spread, 1), address_of(spread, 9), address_of(spread, 13)));
    EXPECT_EQ(to_string(broadcast_of(spread, 0)->profile().group.value_or(wire::IpAddress{})), "198.19.0.2");
    EXPECT_EQ(to_string(broadcast_of(spread, 1)->profile().group.value_or(wire::IpAddress{})), "198.19.0.3");
    const FabricPlan named = plan_of({"workload.w.multicast=g"});
    EXPECT_THAT(broadcast_of(named)->peers(),
                ElementsAre(address_of(named, 0), address_of(named, 2), address_of(named, 15)));
    EXPECT_EQ(broadcast_of(named)->profile().group, named.scenario().groups.at(0).address);
}

TEST(BroadcastPlan, RefusesWhatCannotWork) {
    const std::vector<std::pair<std::vector<std::string>, std::string>> cases{
        {{"multicast.g.members.0.host=16"}, "no host 16"},
        {{"multicast.g.members.0.host=5"}, "twice"},
        {{"multicast.g.members.0.qpn=2"}, "at least 16"},
        {{"multicast.g.address=198.18.0.1"}, "of a leaf"},
        {{"multicast.h={address='198.19.0.9', members=[{host=0, qpn=17}, {host=1, qpn=17}]}"},
         "already has QPN 17"},
        {{"workload.w.members=17"}, "at most 16"},
        {{"workload.w.to=[1, 1]"}, "twice"},
        {{"workload.w.to=[]"}, "at least one host"},
        {{"workload.w.op=read"}, R"("write" or "send")"},
        {{"workload.w.group_address=198.19.0.1"}, "is declared"},
        {{"workload.w.multicast=g", "workload.w.from=1"}, "one of the members"},
        {{"workload.w.multicast=g", "workload.w.to=[0, 2]"}, "the other members"},
        {{"workload.w.multicast=g", "workload.x={kind='broadcast', from=0, multicast='g'}"}, "already sends"},
        {{"switch.cepheus.prefix=198.19.0.1/32"}, "no IPv4 address left"}};
    for (const auto& each : cases) {
        EXPECT_THAT([&] { plan_of(each.first); },
                    testing::ThrowsMessage<config::Error>(HasSubstr(each.second)));
    }
}

TEST(BroadcastResults, EndWithTheLastReceiverThatHasTheMessage) {
    const FabricPlan plan = plan_of({"workload.w.to=[1, 2]"});
    const auto at = [](int time) { return Time{} + microseconds(time); };
    const workload::MessageRecord record{address_of(plan, 1), at(1), microseconds(50), 64,
                                         workload::Outcome::ok};
    std::deque<workload::HostSnapshot> hosts(3);
    hosts[0].workloads = {
        {.completed = 2, .first_post = at(1), .last_completion = at(51), .records = {record, record}}};
    hosts[1].served.arrivals = {{address_of(plan, 5), 0, {at(4), at(9)}, at(9)}};
    hosts[2].served.arrivals = {{address_of(plan, 5), 0, {at(6), at(7)}, at(7)},
                                {address_of(plan, 0), 0, {at(30)}, at(30)}};
    std::vector<const workload::HostResults*> snapshots(16);
    snapshots[5] = &hosts.front();
    snapshots[1] = &hosts[1];
    snapshots[2] = &hosts[2];
    const auto merged = [&] {
        return merge_results(plan.scenario().workloads, plan.workloads(), snapshots,
                             [](NodeId, NodeId to, auto...) { return microseconds(to); })
            .front();
    };
    const WorkloadReport report = merged();
    EXPECT_EQ(report.rows.at(0).message.completion_time, microseconds(5));
    EXPECT_EQ(report.rows.at(1).message.completion_time, microseconds(8));
    EXPECT_EQ(report.rows.at(0).destination_host, 2);
    EXPECT_EQ(report.totals.last_completion, at(9));
    hosts[2].served.arrivals[0].times.pop_back();
    EXPECT_EQ(merged().rows.at(1).message.completion_time, microseconds(50)) << "a receiver was lost";
    snapshots[2] = nullptr;
    EXPECT_EQ(merged().rows.at(0).message.completion_time, microseconds(50));
}

}  // namespace
}  // namespace spindrift::apps
