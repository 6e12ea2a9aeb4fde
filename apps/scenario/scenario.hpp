// A scenario as its file spells it.
#pragma once

#include "apps/host/policy.hpp"
#include "apps/keys/operating_keys.hpp"
#include "apps/topology/topology_config.hpp"
#include "apps/workload/plan.hpp"
#include "common/driver/dpdk/settings.hpp"
#include "common/driver/fault.hpp"
#include "switch/config/config.hpp"

namespace spindrift::apps {

enum class Payloads : std::uint8_t { verified, elided };
enum class Connect : std::uint8_t { out_of_band, cm };
enum class Simulator : std::uint8_t { conweave_ns3 };

constexpr auto enum_names(Simulator /*unused*/) {
    return std::to_array<std::string_view>({"conweave-ns3"});
}
constexpr auto enum_names(Payloads /*unused*/) {
    return std::to_array<std::string_view>({"verified", "elided"});
}
constexpr auto enum_names(Connect /*unused*/) {
    return std::to_array<std::string_view>({"out-of-band", "cm"});
}

struct Scenario {
    struct LinkFault : Fault {
        LinkPattern links;
    };

    struct LinkCapture {
        std::string name;
        LinkPattern links;
    };

    struct Attachment {
        std::string name;
        std::uint32_t host = 0;
        dpdk::DeviceSpec device;
        std::optional<wire::IpPrefix> address;
        std::optional<wire::IpAddress> gateway;
    };

    /// A host's number or its address.
    using HostName = std::variant<std::uint32_t, wire::IpAddress>;

    struct Member {
        std::optional<std::uint32_t> host;
        std::optional<HostName> address;
        /// Without its address.
        GroupMember queue_pair;
    };

    /// Its `members` are empty.
    struct Group : MulticastGroup {
        std::vector<Member> listed;
    };

    std::vector<std::filesystem::path> plugins;
    std::optional<std::string> name;
    std::uint64_t seed = 1;
    Payloads payload = Payloads::verified;
    std::optional<Connect> connect;
    std::optional<Simulator> like;
    std::optional<Duration> series_interval;
    TopologySettings topology;
    switching::Settings switches;
    /// A fabric is lossless, and an ACK costs it no CPU worth saving. Faults name PSNs.
    rnic::Settings rnic{.ack_every = 1, .window = 0, .first_psn = 0};
    dpdk::Settings dpdk;
    std::vector<TrafficClass> classes;
    std::vector<switching::Config::ClassOptions> class_options;
    std::vector<WorkloadKeys> workloads;
    std::vector<LinkFault> faults;
    std::vector<LinkCapture> captures;
    std::vector<Attachment> attachments;
    std::vector<Group> groups;
    std::vector<workload::PlannedChange> changes;
    OperatingKeys operating;
};

void describe(config::Section& root, Scenario& scenario);

/// Without `[switch]`, `[rnic]`, `[dpdk]`, `[log]`, `[metrics]`, `[class.*]`, `[tenant.*]` and `[change.*]`,
/// which are as in a daemon's file.
void describe_own_keys(config::Section& root, Scenario& scenario);

}  // namespace spindrift::apps
