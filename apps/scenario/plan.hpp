// A scenario worked out in full: every node's settings, every cable, and the routes.
#pragma once

#include <map>

#include "apps/cli/options.hpp"
#include "apps/host/host.hpp"
#include "apps/scenario/scenario.hpp"
#include "apps/topology/addresses.hpp"
#include "apps/topology/routing.hpp"
#include "common/driver/driver.hpp"
#include "common/scheme/scenario.hpp"

namespace spindrift::apps {

class FabricPlan {
public:
    /// Reads the scenario and its input files, and touches nothing else. Throws `config::Error`.
    FabricPlan(config::Document& document, const std::filesystem::path& file, Clock clock);

    /// With the defaults that follow from the topology filled in.
    const Scenario& scenario() const { return scenario_; }
    Clock clock() const { return clock_; }
    const Topology& topology() const { return topology_; }
    const WorkloadPlan& workloads() const { return workloads_; }
    std::vector<std::filesystem::path> input_files() const;

    /// Those that some program runs on, ascending.
    std::vector<NodeId> program_hosts() const;

    /// An index into the scenario's attachments, if a device takes this node's place.
    std::optional<std::size_t> attachment_of(NodeId node) const;

    std::size_t lcore_of(NodeId node) const { return node % scenario_.dpdk.lcore_count(); }
    /// Each with the lcore that polls it, which is its leaf's.
    std::vector<dpdk::DeviceSettings> attached_devices() const;

    /// Of every port.
    std::uint32_t mtu() const;
    Rate fastest_host() const;
    /// Of one packet on the idle fabric, with room to spare in any of three tiers.
    Duration longest_round_trip() const;
    /// With each link as fast as a fault ever makes it.
    Topology at_best_rates() const;
    Duration first_series_interval() const;

    /// By `LinkId`.
    std::vector<Cable> cables(const std::filesystem::path& output_folder) const;

    workload::HostSettings host_settings(NodeId host) const;
    /// Without routes.
    switching::Settings switch_settings(NodeId node) const;
    std::vector<switching::Route> routes(NodeId node, const Routing& routing) const;

    /// A port is named for its peer, with an index if it is one of several.
    std::string port_name(NodeId node, PortId port) const;

    /// A line for each leaf and each host.
    std::vector<std::string> address_lines() const;

private:
    struct Subnet {
        NodeId leaf;
        /// The leaf's address in it.
        wire::IpPrefix gateway;
        /// From it on, this many are of one size and lie in a row.
        std::uint32_t run = 1;
    };

    void check_programs(const config::Document& document) const;
    void choose_flood_tree();
    void check_clock(config::Document& document) const;
    void place_attachment(const Scenario::Attachment& attachment, const config::Document& document);
    /// Of any link or receiver, faults included.
    Rate slowest_rate() const;
    void derive_timeouts(config::Document& document);
    class SchemeView;
    void fit_schemes(config::Document& document);
    /// In plan_transports.cpp. The first comes before the round trip is known.
    void choose_transports(config::Document& document);
    void size_trimming(const scheme::Scenario::Facts& facts);
    void check_pairings(config::Document& document) const;
    const switching::BalancerKind& balancer_of(const rnic::Profile& profile) const;
    void describe_fabric_to_switches(config::Document& document);
    bool is_uplink(NodeId node, NodeId peer) const;
    Duration idle_round_trip() const;
    void derive_round_trip();
    /// The least and the most that its faults let it have.
    static std::pair<Rate, Rate> rates_of(const Cable& cable);
    LinkProperties link_properties(LinkId link) const;
    rnic::PortSettings host_port(NodeId host) const;
    void place_on_links(const config::Document& document);
    void check_switches(config::Document& document) const;
    bool is_bridged(NodeId leaf) const;
    void plan_groups(const config::Document& document);
    NodeId host_of(const Scenario::Member& member, const std::string& group,
                   const config::Document& document) const;
    GroupSpace group_space() const;

    Scenario scenario_;
    Clock clock_;
    Topology topology_;
    AddressPlan addresses_;
    std::uint32_t extension_length_ = 0;
    std::vector<wire::IpPrefix> host_addresses_;
    std::shared_ptr<workload::SecondAddresses> second_addresses_ =
        std::make_shared<workload::SecondAddresses>();
    std::vector<Subnet> subnets_;
    /// By node. Empty unless a load balancer needs to know up from down.
    std::vector<std::uint32_t> tiers_;
    /// By link: whether multicast datagrams take it.
    std::vector<bool> is_in_flood_tree_;
    /// The host of each attachment.
    std::vector<NodeId> attached_;
    /// Their captures are file names.
    std::vector<Cable> cables_;
    WorkloadPlan workloads_;
    std::vector<MulticastGroup> groups_;
    /// Each switch's part in them, and each host's.
    std::map<NodeId, std::vector<switching::DeclaredGroup>> declared_;
    std::map<NodeId, std::vector<GroupMember>> memberships_;
};

}  // namespace spindrift::apps
