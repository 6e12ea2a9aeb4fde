// Reads a scenario, and checks its tables against each other.
#include "apps/scenario/plan.hpp"

#include <fmt/core.h>

#include "apps/host/policy_keys.hpp"
#include "apps/keys/node_config.hpp"
#include "apps/topology/ideal_time.hpp"
#include "rnic_emu/recovery/budget.hpp"
#include "switch/buffer/plan.hpp"

namespace spindrift::apps {
namespace {

Scenario read_scenario(config::Document& document, const std::filesystem::path& file) {
    Scenario scenario;
    document.read(scenario);
    scenario.name = checked_name(scenario.name, file, document);
    check_classes(scenario.classes, document);
    check_policy(scenario.rnic, scenario.workloads, scenario.changes, document);
    return scenario;
}

bool overlaps(const wire::IpPrefix& one, const wire::IpPrefix& other) {
    return one.contains(other.address) || other.contains(one.address);
}

}  // namespace

FabricPlan::FabricPlan(config::Document& document, const std::filesystem::path& file, Clock clock)
    : scenario_(read_scenario(document, file)),
      clock_(clock),
      topology_(build_topology(scenario_.topology, document)),
      addresses_(topology_) {
    check_clock(document);
    for (NodeId host = 0; host < topology_.host_count(); ++host) {
        host_addresses_.push_back(addresses_.address(host));
    }
    for (std::uint32_t index = 0; index < topology_.leaf_count; ++index) {
        subnets_.push_back({topology_.leaf(index), addresses_.address(topology_.leaf(index))});
    }
    for (std::size_t next = subnets_.size() - 1; next > 0; --next) {
        const bool goes_on =
            subnets_[next].gateway == switching::Route{subnets_[next - 1].gateway}.prefix_at(1);
        subnets_[next - 1].run += goes_on ? subnets_[next].run : 0;
    }
    for (const Scenario::Attachment& attachment : scenario_.attachments) {
        place_attachment(attachment, document);
    }
    place_on_links(document);
    choose_flood_tree();
    choose_transports(document);
    check_switches(document);
    derive_round_trip();
    plan_groups(document);

    std::vector<WorkloadHost> hosts;
    hosts.reserve(topology_.machine_count());
    for (NodeId host = 0; host < topology_.machine_count(); ++host) {
        hosts.push_back({host_addresses_[host].address, topology_.host_link(host).rate,
                         attachment_of(host).has_value(), topology_.host_numbers[host],
                         clock_ != Clock::live});
        if (const auto twin = topology_.twin_of(host)) {
            second_addresses_->emplace(host_addresses_[host].address, host_addresses_[*twin].address);
        }
    }
    workloads_ = plan_workloads(scenario_.workloads, hosts, scenario_.classes, scenario_.seed, document,
                                group_space(), {topology_.nvlink, [this] { return idle_round_trip(); }});
    check_programs(document);
    derive_timeouts(document);
    fit_schemes(document);
    check_pairings(document);
    if (const auto problem =
            rnic::recovery::budget_problem(scenario_.rnic, fastest_host(), scenario_.classes)) {
        document.error({"rnic", "on_chip_memory"}, *problem);
    }
}

void FabricPlan::check_clock(config::Document& document) const {
    check_operating_keys(clock_, document);
    if (clock_ == Clock::live) {
        if (scenario_.payload == Payloads::elided) {
            document.error({"payload"}, R"("elided" is for the virtual clock; add --set payload=verified)");
        }
        if (scenario_.connect == Connect::out_of_band) {
            document.error({"connect"}, R"("out-of-band" is for the virtual clock)");
        }
        return;
    }
    warn_of_dpdk_keys("under the virtual clock", document);
    if (!scenario_.attachments.empty()) {
        document.error({"attach", scenario_.attachments.front().name}, "a device needs --clock live");
    } else if (scenario_.workloads.empty()) {
        document.error({"workload"},
                       "expected at least one [workload.NAME]; only a live fabric can run without");
    }
}

void FabricPlan::place_attachment(const Scenario::Attachment& attachment, const config::Document& document) {
    const auto refuse = [&](std::string_view key, const std::string& why) {
        document.error({"attach", attachment.name, key}, why);
    };
    const auto host = topology_.find_host(attachment.host);
    if (!host || attachment_of(*host)) {
        refuse("host",
               fmt::format(fmt::runtime(host ? "host {} has a device already" : "there is no host {}"),
                           attachment.host));
    }
    if (topology_.twin_of(*host) || topology_.nvlink.gpus_per_server > 1) {
        refuse("host", "a device cannot take the place of a host that has two links, or NVLink");
    }
    attached_.push_back(*host);
    if (!attachment.address) {
        return;
    }
    const NodeId leaf = topology_.leaf_of(*host);
    const wire::IpPrefix& address = *attachment.address;
    const wire::IpPrefix gateway{attachment.gateway.value_or(addresses_.address(leaf).address),
                                 address.length};
    if (!address.contains(gateway.address)) {
        refuse("gateway", fmt::format("missing: the leaf's own, {}, is not in {}", to_string(gateway.address),
                                      to_string(address)));
    }
    host_addresses_[*host] = {};
    const auto is_taken = [&](const wire::IpAddress& wanted) {
        return std::ranges::count(host_addresses_, wanted, &wire::IpPrefix::address) > 0;
    };
    if (address.address == gateway.address || address.address == addresses_.address(leaf).address ||
        is_taken(address.address) || is_taken(gateway.address)) {
        refuse("address",
               "it or its gateway is the address of another node; --check without it prints them all");
    }
    host_addresses_[*host] = address;
    for (const Subnet& subnet : subnets_) {
        if (subnet.leaf != leaf && overlaps(subnet.gateway, address)) {
            refuse("address",
                   fmt::format("its subnet overlaps {} of {}, and a subnet can be below one leaf only",
                               to_string(subnet.gateway), topology_.nodes[subnet.leaf].name));
        }
    }
    if (std::ranges::count(subnets_, gateway, &Subnet::gateway) == 0) {
        subnets_.push_back({leaf, gateway});
    }
}

void FabricPlan::place_on_links(const config::Document& document) {
    for (const Link& link : topology_.links) {
        Cable& cable = cables_.emplace_back(
            Cable{{link.a.node, link.a.port}, {link.b.node, link.b.port}, link.rate, link.delay});
        if (link.loss > 0) {
            cable.a_to_b = cable.b_to_a = {{.name = "topology", .effect = Loss{link.loss}}};
        }
    }
    for (const Scenario::LinkFault& placed : scenario_.faults) {
        const Fault& fault = placed;
        for (const LinkMatch& match : match_links(topology_, placed.links, document, {"fault", fault.name})) {
            if (match.a_to_b) {
                cables_[match.link].a_to_b.push_back(fault);
            }
            if (match.b_to_a) {
                cables_[match.link].b_to_a.push_back(fault);
            }
        }
    }
    for (const Scenario::LinkCapture& capture : scenario_.captures) {
        const std::string file = capture_file_name(capture.name, document);
        for (const LinkMatch& match :
             match_links(topology_, capture.links, document, {"capture", capture.name})) {
            cables_[match.link].captures.emplace_back(file);
        }
    }
}

/// One warning stands for all the switches that share its cause.
void FabricPlan::check_switches(config::Document& document) const {
    for (NodeId node = topology_.host_count(); node < topology_.node_count(); ++node) {
        const switching::Settings settings = switch_settings(node);
        if (const auto warning = switching::BufferPlan{settings}.warning()) {
            document.warning({"switch", "buffer"},
                             fmt::format("at {}: {}", topology_.nodes[node].name, *warning));
            break;
        }
    }
    if (scenario_.switches.pfc.enabled && !scenario_.rnic.pfc.enabled) {
        document.warning({"rnic", "pfc", "enabled"},
                         "hosts that ignore pauses overrun the switches' headroom, so no class is lossless");
    }
    for (const TrafficClass& each : scenario_.classes) {
        if (!scenario_.switches.pfc.enabled && each.lossless &&
            document.is_set({"class", each.name, "lossless"})) {
            document.warning({"class", each.name, "lossless"},
                             "has no effect while switch.pfc.enabled = false");
        }
    }
}

Duration FabricPlan::idle_round_trip() const {
    const IdealTime ideal{topology_, {.path_mtu = scenario_.rnic.path_mtu}};
    Duration longest = clock_ == Clock::live ? rnic::Settings::software_round_trip : nanoseconds(1);
    for (NodeId host = 1; host < topology_.host_count(); ++host) {
        longest = std::max(longest, ideal.fct(0, host, {.bytes = scenario_.rnic.path_mtu}));
    }
    return nanoseconds(std::min(longest, seconds(1)).nanoseconds());
}

void FabricPlan::derive_round_trip() {
    rnic::Settings& settings = scenario_.rnic;
    if (!settings.round_trip && settings.needs_round_trip(scenario_.classes)) {
        settings.round_trip = idle_round_trip();
    }
    // Under the virtual clock it costs only what it holds.
    if (!settings.reorder_packets && settings.is_selective(scenario_.classes) && clock_ != Clock::live) {
        settings.reorder_packets = std::max(settings.reorder_capacity(fastest_host()), 65536U);
    }
}

Rate FabricPlan::fastest_host() const {
    Rate fastest;
    for (NodeId host = 0; host < topology_.host_count(); ++host) {
        fastest = std::max(fastest, topology_.host_link(host).rate);
    }
    return fastest;
}

std::pair<Rate, Rate> FabricPlan::rates_of(const Cable& cable) {
    std::pair range{cable.rate, cable.rate};
    for (const Fault& fault : cable.faults_into_a()) {
        if (const auto* change = std::get_if<RateChange>(&fault.effect)) {
            range = {std::min(range.first, change->rate), std::max(range.second, change->rate)};
        }
    }
    return range;
}

Topology FabricPlan::at_best_rates() const {
    Topology best = topology_;
    for (LinkId link = 0; link < cables_.size(); ++link) {
        best.links[link].rate = rates_of(cables_[link]).second;
    }
    return best;
}

Duration FabricPlan::first_series_interval() const {
    // A sample asks each of a stream's QPs for its progress, which must not cost more than their traffic.
    constexpr std::uint64_t bytes_per_qp = 250;
    std::uint64_t bytes = 125'000;
    for (const workload::Profile& profile : workloads_.profiles) {
        bytes = std::max(bytes, profile.lasting_qps * bytes_per_qp);
    }
    const Duration usual = std::ranges::min_element(topology_.links, {}, &Link::rate)->rate.time_for(bytes);
    return scenario_.series_interval.value_or(clock_ == Clock::live ? std::max(usual, milliseconds(10))
                                                                    : usual);
}

std::vector<std::filesystem::path> FabricPlan::input_files() const {
    std::vector<std::filesystem::path> files = workloads_.input_files;
    files.insert(files.end(), scenario_.plugins.begin(), scenario_.plugins.end());
    if (const auto* shape = std::get_if<FileShape>(&scenario_.topology.shape)) {
        files.push_back(shape->file);
    }
    return files;
}

std::optional<std::size_t> FabricPlan::attachment_of(NodeId node) const {
    const auto found = std::ranges::find(attached_, node);
    return found != attached_.end() ? std::optional<std::size_t>{found - attached_.begin()} : std::nullopt;
}

std::vector<dpdk::DeviceSettings> FabricPlan::attached_devices() const {
    std::vector<dpdk::DeviceSettings> devices;
    devices.reserve(attached_.size());
    for (std::size_t index = 0; index < attached_.size(); ++index) {
        const Scenario::Attachment& attachment = scenario_.attachments[index];
        devices.push_back({.name = attachment.name,
                           .spec = attachment.device,
                           .lcores = {lcore_of(topology_.leaf_of(attached_[index]))}});
    }
    return devices;
}

std::vector<Cable> FabricPlan::cables(const std::filesystem::path& output_folder) const {
    std::vector<Cable> cables = cables_;
    for (Cable& cable : cables) {
        for (std::filesystem::path& capture : cable.captures) {
            capture = output_folder / capture;
        }
    }
    return cables;
}

}  // namespace spindrift::apps
