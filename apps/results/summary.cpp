#include "apps/results/summary.hpp"

#include <utility>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "apps/cli/options.hpp"
#include "apps/results/workload_json.hpp"
#include "common/config/value.hpp"
#include "switch/api/balancers.hpp"

namespace spindrift::apps {
namespace {

using Json = nlohmann::ordered_json;

Json counts_json(const Counts& counts) {
    Json json = Json::object();
    for (const Count& count : counts) {
        json[std::string{count.name}] = count.value;
    }
    return json;
}

/// One kind of engine's counters, of one node or summed over all.
struct Totals {
    explicit Totals(const NodeResult& first) : counters(first.counters()), drops(first.drops()) {}

    void add(const Totals& more) {
        merge_counts(counters, more.counters);
        merge_counts(drops, more.drops);
    }

    Json json() const {
        Json json = counts_json(counters);
        json["drops"] = counts_json(drops);
        return json;
    }

    Counts counters;
    Counts drops;
};

template <typename T>
Json or_null(const std::optional<T>& value) {
    return value ? Json(*value) : Json();
}

Json port_json(const NodeResult& node, std::size_t index) {
    Json json = Json::object();
    if (node.switch_snapshot) {
        const switching::PortSnapshot& port = node.switch_snapshot->ports[index];
        json = counts_json(counts_of(port.counters));
        for (const switching::QueueCounters& queue : port.priorities) {
            json["priorities"].push_back(counts_json(counts_of(queue)));
        }
    }
    if (const auto& traffic = node.ports[index].traffic) {
        json = counts_json(counts_of(*traffic));
        json.erase("peak_queue_bytes");
    }
    json["mtu"] = node.ports[index].mtu;
    json["device"] = counts_json(counts_of(node.ports[index].device));
    if (const std::optional<NicReading>& nic = node.ports[index].nic) {
        json["nic"] = {{"driver", nic->driver},
                       {"speed_gbps", nic->speed ? Json(nic->speed->gbps()) : Json()},
                       {"pauses", enum_names(Pauses{})[static_cast<std::size_t>(nic->pauses)]},
                       {"lossless", nic->pauses != Pauses::none},
                       {"xstats", std::map(nic->xstats.begin(), nic->xstats.end())}};
    }
    return json;
}

Json node_json(const NodeResult& node, const Totals& totals) {
    Json json{{"kind", node.switch_snapshot ? "switch" : "rnic"}, {"mbufs_leaked", node.mbufs_leaked}};
    json.update(totals.json());
    if (node.rnic_snapshot) {
        const workload::ServedResult& served = node.rnic_snapshot->served;
        json["served"] = {{"flows", served.flows},
                          {"failed_flows", served.failed_flows},
                          {"refused_flows", served.refused_flows},
                          {"memory_bytes", served.memory_bytes},
                          {"bytes", served.bytes},
                          {"corrupt_bytes", or_null(served.corrupt_bytes)},
                          {"errors", served.errors}};
    }
    for (std::size_t index = 0; index < node.ports.size(); ++index) {
        json["ports"][node.ports[index].name] = port_json(node, index);
    }
    return json;
}

Json tenant_json(const TenantReport& tenant) {
    const std::optional<Rate>& limit = tenant.settings.rate_limit;
    return {{"goodput_gbps", or_null(tenant.goodput_gbps())},
            {"share", or_null(tenant.share)},
            {"measured_bytes", tenant.measured_bytes},
            {"active_us", tenant.active.microseconds()},
            {"weight", tenant.settings.weight},
            {"rate_limit_gbps", limit ? Json(static_cast<double>(limit->bits_per_second) / 1e9) : Json()},
            {"workloads", tenant.workloads}};
}

double in_ms(Duration duration) {
    return duration.seconds() * 1e3;
}

std::vector<std::string> timeout_warnings(const Summary& summary) {
    std::vector<std::string> warnings;
    const auto check = [&](double timed_out, double whole, std::string_view who, const std::string& of_what) {
        if (timed_out * 2 > whole) {
            warnings.push_back(
                fmt::format("mostly timeouts: {} waited out timeouts for {:.3f} of the {:.3f} ms {}", who,
                            timed_out * 1e3, whole * 1e3, of_what));
        }
        return timed_out * 2 > whole;
    };
    constexpr std::size_t most = 8;
    for (const WorkloadReport& workload : summary.workloads) {
        const workload::Result& totals = workload.totals;
        const auto time = totals.completion_time();
        if (!time || !workload.fct_us || !totals.ok() || warnings.size() == most) {
            continue;
        }
        const std::string name = config::quote(totals.name);
        if (!check(totals.timed_out.seconds(), time->seconds(), "one QP", "of workload " + name)) {
            check(totals.all_timed_out, workload.fct_us->mean * 1e-6 * static_cast<double>(totals.completed),
                  "QPs", "that all messages of workload " + name + " took");
        }
    }
    if (warnings.empty()) {
        std::uint64_t longest = 0;
        for (const NodeResult& node : summary.nodes) {
            longest =
                std::max(longest, node.rnic_snapshot ? node.rnic_snapshot->counters.longest_timed_out_ns : 0);
        }
        check(static_cast<double>(longest) * 1e-9, summary.elapsed.seconds(), "one QP", "of the run");
    }
    return warnings;
}

}  // namespace

void PortResult::count(const rnic::Counters& shard) {
    traffic = traffic.value_or(switching::PortCounters{});
    merge_counters(*traffic, {shard.rx_packets, shard.rx_bytes, shard.tx_packets, shard.tx_bytes,
                              shard.ecn_marked_packets, shard.pause_frames, shard.pause_frames_received,
                              shard.paused_ns, shard.watchdog_trips});
}

bool Summary::is_mostly_timeouts() const {
    return !timeout_warnings(*this).empty();
}

std::vector<std::string> Summary::warnings() const {
    std::vector<std::string> all = timeout_warnings(*this);
    if (stalls.count > 0) {
        all.push_back(fmt::format(
            "stalled: with work in flight, nothing was delivered for {:.3f} ms from {:.3f} ms on{}",
            in_ms(stalls.longest), in_ms(stalls.longest_at - Time{}),
            stalls.count > 1
                ? fmt::format(", and for {:.3f} ms in all {} stalls", in_ms(stalls.total), stalls.count)
                : ""));
    }
    all.insert(all.end(), starvations.begin(), starvations.end());
    return all;
}

std::string warning_lines(const Summary& summary) {
    std::string text;
    for (const std::string& warning : summary.warnings()) {
        text += "warning: " + warning + '\n';
    }
    return text;
}

void NodeResult::blame_faults_for_link_drops() {
    if (switch_snapshot) {
        outage_drops += std::exchange(switch_snapshot->drops.link_down, 0);
    }
}

Counts NodeResult::counters() const {
    Counts counts =
        switch_snapshot ? counts_of(switch_snapshot->counters) : counts_of(rnic_snapshot->counters);
    std::ranges::copy(switch_snapshot ? switching::balancers().counts() : rnic::all_scheme_counts(),
                      std::back_inserter(counts));
    merge_counts(counts, switch_snapshot ? switch_snapshot->scheme_counts : rnic_snapshot->scheme_counts);
    return counts;
}

Counts NodeResult::drops() const {
    Counts counts = switch_snapshot ? counts_of(switch_snapshot->drops) : counts_of(rnic_snapshot->drops);
    counts.push_back({"fault", "Lost to a fault", Merge::sum, fault_drops()});
    return counts;
}

std::uint64_t NodeResult::fault_drops() const {
    std::uint64_t lost = outage_drops;
    for (const PortResult& port : ports) {
        lost += port.device.fault_drops;
    }
    return lost;
}

std::string to_json(const Summary& summary) {
    Totals switches{{.switch_snapshot = switching::Snapshot{}}};
    Totals rnics{{.rnic_snapshot = workload::HostSnapshot{}}};
    Json workloads = Json::object();
    Json nodes = Json::object();
    const bool has_nodes = !has_node_tables(summary.clock, summary.nodes.size());
    for (const NodeResult& node : summary.nodes) {
        const Totals own{node};
        if (has_nodes) {
            nodes[node.name] = node_json(node, own);
        }
        (node.switch_snapshot ? switches : rnics).add(own);
    }
    for (const WorkloadReport& workload : summary.workloads) {
        workloads[workload.totals.name] = workload_json(workload);
    }
    Json tenants = Json::object();
    for (const TenantReport& tenant : summary.tenants) {
        tenants[tenant.settings.name] = tenant_json(tenant);
    }
    Json json{{"format", has_nodes ? 1 : 2},
              {"version", version},
              {"clock", summary.clock == Clock::live ? "live" : "virtual"},
              {"seed", summary.seed},
              {"ok", summary.ok()},
              {"partial", summary.is_partial()},
              {"elapsed_us", summary.elapsed.microseconds()},
              {"warnings", summary.warnings()},
              {"mostly_timeouts", summary.is_mostly_timeouts()},
              {"stalls", summary.stalls.count},
              {"stalled_us", summary.stalls.total.microseconds()},
              {"workloads", workloads},
              {"tenants", tenants},
              {"rnic", rnics.json()},
              {"switch", switches.json()}};
    if (has_nodes) {
        json["nodes"] = std::move(nodes);
    }
    return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace spindrift::apps
