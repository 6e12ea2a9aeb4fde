#include "apps/daemon/summary.hpp"

#include <utility>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "apps/daemon/options.hpp"
#include "apps/daemon/workload_json.hpp"
#include "common/config/value.hpp"

namespace spindrift::apps {
namespace {

using Json = nlohmann::ordered_json;

constexpr int format_number = 1;

template <typename Counters>
Json counters_json(const Counters& counters) {
    Json json = Json::object();
    for (const CounterField<Counters>& field : Counters::fields()) {
        json[std::string{field.name}] = counters.*field.member;
    }
    return json;
}

/// One kind of engine's counters, of one node or summed over all.
template <typename Counters, typename Drops>
struct Totals {
    Counters counters;
    Drops drops;
    std::uint64_t fault_drops = 0;

    template <typename Snapshot>
    Totals& add(const Snapshot& snapshot, const NodeResult& node) {
        merge_counters(counters, snapshot.counters);
        merge_counters(drops, snapshot.drops);
        fault_drops += node.fault_drops();
        return *this;
    }

    Json json() const {
        Json json = counters_json(counters);
        json["drops"] = counters_json(drops);
        json["drops"]["fault"] = fault_drops;
        return json;
    }
};

using SwitchTotals = Totals<switching::Counters, switching::Drops>;
using RnicTotals = Totals<rnic::Counters, rnic::Drops>;

template <typename T>
Json or_null(const std::optional<T>& value) {
    return value ? Json(*value) : Json();
}

Json port_json(const NodeResult& node, std::size_t index) {
    Json json = Json::object();
    if (node.switch_snapshot) {
        const switching::PortSnapshot& port = node.switch_snapshot->ports[index];
        json = counters_json(port.counters);
        for (const switching::QueueCounters& queue : port.priorities) {
            json["priorities"].push_back(counters_json(queue));
        }
    }
    json["mtu"] = node.ports[index].mtu;
    json["device"] = counters_json(node.ports[index].device);
    return json;
}

Json node_json(const NodeResult& node) {
    Json json{{"kind", node.switch_snapshot ? "switch" : "rnic"}, {"mbufs_leaked", node.mbufs_leaked}};
    if (node.switch_snapshot) {
        json.update(SwitchTotals{}.add(*node.switch_snapshot, node).json());
    }
    if (node.rnic_snapshot) {
        json.update(RnicTotals{}.add(*node.rnic_snapshot, node).json());
        const rnic::workload::ServedResult& served = node.rnic_snapshot->served;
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
        const rnic::workload::Result& totals = workload.totals;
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

std::uint64_t NodeResult::fault_drops() const {
    std::uint64_t lost = outage_drops;
    for (const PortResult& port : ports) {
        lost += port.device.fault_drops;
    }
    return lost;
}

std::string to_json(const Summary& summary) {
    SwitchTotals switches;
    RnicTotals rnics;
    Json workloads = Json::object();
    Json nodes = Json::object();
    for (const NodeResult& node : summary.nodes) {
        nodes[node.name] = node_json(node);
        if (node.switch_snapshot) {
            switches.add(*node.switch_snapshot, node);
        }
        if (node.rnic_snapshot) {
            rnics.add(*node.rnic_snapshot, node);
        }
    }
    for (const WorkloadReport& workload : summary.workloads) {
        workloads[workload.totals.name] = workload_json(workload);
    }
    Json tenants = Json::object();
    for (const TenantReport& tenant : summary.tenants) {
        tenants[tenant.settings.name] = tenant_json(tenant);
    }
    const Json json{{"format", format_number},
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
                    {"switch", switches.json()},
                    {"nodes", std::move(nodes)}};
    return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace spindrift::apps
