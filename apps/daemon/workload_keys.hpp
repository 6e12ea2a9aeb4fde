// The keys of `[workload.NAME]` that mean the same to a daemon and to a scenario.
#pragma once

#include <map>

#include "apps/daemon/traffic_files.hpp"
#include "rnic_emu/workload/settings.hpp"

namespace spindrift::apps {

inline constexpr std::size_t max_workloads = 4096;

struct WorkloadKeys {
    std::string name;
    Duration start;
    std::optional<std::string> traffic_class;
    bool verify = true;
    std::optional<std::string> tenant;
    std::int64_t weight = 1;
    bool is_latency_sensitive = false;
};

/// One host's part in the workload.
rnic::workload::Settings part_of(const WorkloadKeys& workload, rnic::workload::Settings::Kind kind);

struct FlowFileKeys {
    static constexpr std::string_view kind = "flows";

    std::filesystem::path file;
    std::optional<std::string> format;
};

struct PoissonKeys {
    static constexpr std::string_view kind = "poisson";

    std::filesystem::path cdf;
    std::optional<std::string> cdf_format;
    double host_load = 0;
    Duration warmup;
    Duration duration;
};

/// All but who takes part.
struct BroadcastKeys {
    static constexpr std::string_view kind = "broadcast";

    rnic::workload::BroadcastSettings settings;
    std::optional<std::string> multicast;
};

void describe(config::Section& section, BroadcastKeys& broadcast);
void describe(config::Section& section, WorkloadKeys& workload);
void describe(config::Section& section, FlowFileKeys& flows);
void describe(config::Section& section, PoissonKeys& poisson);

/// A stream's keys but `to` and `verify`.
void describe_messages(config::Section& section, rnic::workload::StreamSettings& stream);

// These throw `config::Error`.

void check_class(const WorkloadKeys& workload, std::span<const TrafficClass> classes,
                 const config::Document& document);
void check_message_count(const WorkloadKeys& workload, double messages, const config::Document& document);

/// The settings of a broadcast from `root`. If it names a group, `to` may be empty.
rnic::workload::BroadcastSettings load_broadcast(const WorkloadKeys& workload, const BroadcastKeys& keys,
                                                 std::span<const wire::IpAddress> root,
                                                 std::vector<wire::IpAddress> to,
                                                 std::span<const MulticastGroup> groups,
                                                 config::Document& document);

/// The group that a workload sends to, if it is a multicast whose group has an address by now.
std::optional<wire::IpAddress> group_address_of(const rnic::workload::Settings& workload);

/// The groups that broadcasts have taken so far.
class GroupUsers {
public:
    /// Refuses a group that another workload has.
    void add(const rnic::workload::Settings& workload, const config::Document& document);

private:
    std::map<wire::IpAddress, std::string> users_;
};

/// Warns if the file's priorities are not those that its flows will get.
FlowFile load_flows(const WorkloadKeys& workload, const FlowFileKeys& keys, const HostReader& host_in,
                    std::span<const TrafficClass> classes, config::Document& document);

/// The flow files of one config keep their times relative to each other, but nothing waits for the earliest.
class FlowFileOrigin {
public:
    void add(const FlowFile& file) { earliest_ = std::min(earliest_, file.flows.front().due); }

    /// Once all files are added: makes the times in a part of one of them count from that earliest flow.
    void shift(rnic::workload::Settings& part) const;

private:
    Duration earliest_{std::numeric_limits<std::int64_t>::max()};
};

/// What all hosts have in common: everything but the peers, the rate and the seed.
rnic::workload::PoissonSettings load_poisson(const WorkloadKeys& workload, const PoissonKeys& keys,
                                             config::Document& document);

/// The arrival rate whose payload is `host_load` of this link.
double flows_per_second(const PoissonKeys& keys, double mean_bytes, Rate link);

}  // namespace spindrift::apps
