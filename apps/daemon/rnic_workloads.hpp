// The `[workload.NAME]` tables of spindrift-rnic, whose peers are addresses.
#pragma once

#include "apps/daemon/workload_keys.hpp"
#include "rnic_emu/host.hpp"

namespace spindrift::apps {

struct RnicWorkload : WorkloadKeys {
    struct Stream {
        static constexpr std::string_view kind = "stream";

        rnic::workload::StreamSettings settings;
    };
    struct Flows : FlowFileKeys {
        std::vector<wire::IpAddress> hosts;
    };
    struct Poisson : PoissonKeys {
        std::vector<wire::IpAddress> to;
    };
    struct Broadcast : BroadcastKeys {
        std::vector<wire::IpAddress> to;
    };

    std::variant<Stream, Flows, Poisson, Broadcast> kind;
};

void describe(config::Section& section, RnicWorkload& workload);

/// Reads their files, and checks their peers against the port and the classes of `host`. Throws
/// `config::Error`.
std::vector<rnic::workload::Settings> resolve(std::span<const RnicWorkload> workloads,
                                              const rnic::HostSettings& host,
                                              std::span<const MulticastGroup> groups, std::uint64_t seed,
                                              config::Document& document);

/// With repeats.
std::vector<wire::IpAddress> destinations_of(const rnic::workload::Settings& workload);

}  // namespace spindrift::apps
