// What the hosts' schemes and the switches' need of each other. docs/explanations/transports.md has the
// table.
#include <fmt/core.h>

#include "apps/host/transport_keys.hpp"
#include "apps/scenario/plan.hpp"
#include "switch/buffer/plan.hpp"

namespace spindrift::apps {
namespace {

/// That of today's NICs, which spraying switches are made for.
std::string_view commodity_recovery() {
    const auto is_selective = [](const auto& each) { return each.make != nullptr; };
    return std::ranges::find_if(rnic::recovery::kinds().all(), is_selective)->name;
}

}  // namespace

const switching::BalancerKind& FabricPlan::balancer_of(const rnic::Profile& profile) const {
    const std::optional<std::string> own =
        profile.traffic_class != nullptr
            ? scenario_.class_options[profile.traffic_class - scenario_.classes.data()].load_balancer
            : std::nullopt;
    return switching::balancers()[own.value_or(scenario_.switches.load_balancer)];
}

void FabricPlan::choose_transports(config::Document& document) {
    rnic::Settings& rnic = scenario_.rnic;
    switching::Settings switches = scenario_.switches;
    switches.classes = scenario_.classes;
    switching::check_trimming(switches, document);
    if (!document.is_set({"rnic", "trimmed_priorities"})) {
        for (PrioritySet rest = switching::trimmed_priorities(switches); rest != 0; rest &= rest - 1) {
            rnic.trimmed_priorities.push_back(static_cast<Priority>(std::countr_zero(rest)));
        }
    }
    fit_transport(rnic, scenario_.classes, document);
    if (!document.is_set({"rnic", "recovery"}) && topology_.leaf_count > 1) {
        const std::vector<rnic::Profile> before = rnic.profiles(scenario_.classes);
        const auto fitting = [&](const rnic::Profile& profile) {
            return std::string{balancer_of(profile).sprays && !profile.is_selective()
                                   ? commodity_recovery()
                                   : profile.recovery->name};
        };
        rnic.recovery = fitting(before[0]);
        for (std::size_t index = 0; index < scenario_.classes.size(); ++index) {
            if (auto& own = scenario_.classes[index].recovery;
                !own && fitting(before[index + 1]) != rnic.recovery) {
                own = fitting(before[index + 1]);
            }
        }
    }
    extension_length_ = rnic.extension_length(scenario_.classes);

    // So that --check shows it.
    const std::vector<rnic::Profile> profiles = rnic.profiles(scenario_.classes);
    if (std::ranges::count(profiles, profiles[0].ack_dscp, &rnic::Profile::ack_dscp) ==
        std::ssize(profiles)) {
        rnic.ack_dscp = profiles[0].ack_dscp;
    }
}

void FabricPlan::size_trimming(const scheme::Scenario::Facts& facts) {
    switching::TrimSettings& trim = scenario_.switches.trim;
    if (!trim.depth) {
        trim.depth = facts.queue_of_one_bdp();
        trim.at_rate = trim.at_rate.value_or(facts.host_rate);
    }
    // A live node can lose its CPU for far longer.
    if (scenario_.rnic.receipt_timeout || clock_ == Clock::live) {
        return;
    }
    Duration longest_queue;
    for (const Cable& cable : cables_) {
        const Rate slowest = std::min(rates_of(cable).first, scenario_.rnic.host_rate.value_or(cable.rate));
        const std::uint64_t depth = switching::trim_depth(trim, cable.rate).count;
        longest_queue =
            std::max(longest_queue, slowest.time_for(std::min(depth, slowest.bytes_in(seconds(1)).count)));
    }
    scenario_.rnic.receipt_timeout =
        std::max(nanoseconds((facts.round_trip + longest_queue * 6).nanoseconds()), microseconds(1));
}

void FabricPlan::check_pairings(config::Document& document) const {
    const std::vector<TrafficClass>& classes = scenario_.classes;
    const std::vector<rnic::Profile> profiles = scenario_.rnic.profiles(classes);
    for (std::size_t index = 0; index < scenario_.workloads.size(); ++index) {
        const WorkloadKeys& keys = scenario_.workloads[index];
        const auto own = keys.traffic_class
                             ? std::ranges::find(classes, *keys.traffic_class, &TrafficClass::name)
                             : std::ranges::find(classes, default_roce_dscp, &TrafficClass::dscp);
        const rnic::Profile& profile = profiles[own != classes.end() ? own - classes.begin() + 1 : 0];
        const switching::BalancerKind& balancer = balancer_of(profile);
        // A multicast keeps to its tree.
        if (workloads_.profiles[index].group) {
            if (profile.needs_receipts()) {
                document.warning(
                    {"workload", keys.name},
                    fmt::format(R"(switches merge a multicast's feedback and give no receipts, so it )"
                                R"(runs "{}" on its one tree, untrimmed)",
                                profile.control->follows_packets ? rnic::congestion::kinds().default_name()
                                                                 : profile.control->name));
            }
            continue;
        }
        if (profile.sprays() && (balancer.sprays || balancer.moves_flows)) {
            refuse_choice(
                profile, "entropy",
                fmt::format(R"("{}" chooses paths by the source port, but load_balancer = "{}" chooses )"
                            R"(them itself; set that to "{}")",
                            profile.entropy->name, balancer.name, switching::balancers().default_name()),
                document);
        }
        if (balancer.sprays && profile.control->needs.telemetry && topology_.leaf_count > 1) {
            refuse_choice(profile, "congestion_control",
                          fmt::format(R"("{}" compares the telemetry of one path from packet to packet, but )"
                                      R"(load_balancer = "{}" sprays them)",
                                      profile.control->name, balancer.name),
                          document);
        }
        if (profile.is_trimmed && !profile.is_selective()) {
            refuse_choice(
                profile, "recovery",
                fmt::format(R"(go-back-N discards all that follows a trimmed packet, so switch.trim can )"
                            R"(save it nothing; choose "{}", or a lossless class for workload "{}")",
                            patient_recovery(), keys.name),
                document);
        }
        if (balancer.sprays && !profile.is_selective() && topology_.leaf_count > 1) {
            document.warning(
                {"workload", keys.name},
                fmt::format(R"("{}" sprays its packets, and its go-back-N receivers discard all that )"
                            R"(arrive out of order; set rnic.recovery = "{}")",
                            balancer.name, commodity_recovery()));
        }
    }
}

}  // namespace spindrift::apps
