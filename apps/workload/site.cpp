#include "apps/workload/site.hpp"

#include <fmt/core.h>

#include "apps/keys/node_config.hpp"

namespace spindrift::apps::workload {

WorkloadPlan Site::plan_all(const std::function<void()>& plan_one) {
    plan_.profiles.resize(workloads_.size());
    for (index_ = 0; index_ < workloads_.size(); ++index_) {
        if (workload().traffic_class) {
            std::vector<std::string_view> names(classes.size());
            std::ranges::transform(classes, names.begin(), &TrafficClass::name);
            find_named(*workload().traffic_class, names, "class", document,
                       {"workload", workload().name, "class"});
        }
        plan_one();
    }
    for (const auto& joint : joints_) {
        joint->finish(*this);
    }
    plan_order();
    return std::move(plan_);
}

void Site::refuse(std::string_view key, std::string_view message) const {
    if (key.empty()) {
        document.error({"workload", workload().name}, message);
    }
    document.error({"workload", workload().name, key}, message);
}

void Site::warn(std::string_view key, std::string_view message) const {
    if (key.empty()) {
        document.warning({"workload", workload().name}, message);
    } else {
        document.warning({"workload", workload().name, key}, message);
    }
}

void Site::check_message_count(double messages) const {
    if (messages > max_messages) {
        refuse("", fmt::format("it would have {:.0f} messages, and the most is {}", messages, max_messages));
    }
}

void Site::give(std::uint32_t host, Part part) {
    if (const Profile profile = part->profile(); profile.qps >= plan_.profiles[index_].qps) {
        plan_.profiles[index_] = profile;
    }
    const WorkloadKeys& keys = workload();
    WorkloadPlan::Host& planned = plan_.hosts[host];
    const auto place = std::ranges::upper_bound(planned.workloads, index_) - planned.workloads.begin();
    planned.workloads.insert(planned.workloads.begin() + place, index_);
    planned.settings.insert(
        planned.settings.begin() + place,
        {keys.name, std::move(part), keys.start, keys.traffic_class, keys.tenant,
         static_cast<std::int32_t>(keys.weight), keys.is_latency_sensitive, keys.kind, index_ + 1});
}

ScenarioSite::ScenarioSite(Site site, std::span<const WorkloadHost> all_hosts, const WorkloadFabric& whole)
    : Site(std::move(site)), hosts(all_hosts), fabric(whole) {
    plan_.nvlink = fabric.nvlink;
    for (std::uint32_t index = 0; index < hosts.size(); ++index) {
        plan_.hosts.push_back(
            {.address = hosts[index].address, .number = hosts[index].number.value_or(index)});
    }
}

std::uint32_t ScenarioSite::host_numbered(std::uint64_t number) const {
    const auto found = std::ranges::lower_bound(plan_.hosts, number, {}, &WorkloadPlan::Host::number);
    const bool is_found = found != plan_.hosts.end() && found->number == number;
    return is_found ? static_cast<std::uint32_t>(found - plan_.hosts.begin()) : host_count();
}

std::string ScenarioSite::host_problem(std::uint64_t number, bool is_source) const {
    const std::uint32_t host = host_numbered(number);
    if (host == host_count()) {
        const std::uint32_t last = number_of(host_count() - 1);
        return number > number_of(0) && number < last
                   ? fmt::format("there is no host {}; that node is a switch", number)
                   : fmt::format("there is no host {}; the hosts are {} to {}", number, number_of(0), last);
    }
    return is_source && hosts[host].is_attached
               ? fmt::format("host {} is an attached device, which can only be a destination", number)
               : "";
}

void ScenarioSite::check_pair(std::uint32_t from, std::uint32_t to) const {
    if (const std::string problem = host_problem(from, true); !problem.empty()) {
        refuse("from", problem);
    }
    if (const std::string problem = host_problem(to, false); !problem.empty()) {
        refuse("to", problem);
    }
    if (from == to) {
        refuse("to", fmt::format("host {} is also in `from`, and cannot send to itself", to));
    }
}

std::vector<std::uint32_t> ScenarioSite::sources() const {
    std::vector<std::uint32_t> all;
    for (std::uint32_t host = 0; host < host_count(); ++host) {
        if (!hosts[host].is_attached) {
            all.push_back(host);
        }
    }
    return all;
}

bool DaemonSite::is_own(const wire::IpAddress& address) const {
    return std::ranges::count(port.addresses, address, &wire::IpPrefix::address) > 0;
}

std::string_view DaemonSite::destination_problem(const wire::IpAddress& to) const {
    const auto is_broadcast = [&](const wire::IpPrefix& own) {
        return to.is_v4() && own.length < 31 && own.contains(to) && (~to.v4().get() << own.length) == 0;
    };
    if (to.is_multicast() || to.is_unspecified() || std::ranges::any_of(port.addresses, is_broadcast)) {
        return "is not the address of one host";
    }
    if (is_own(to)) {
        return "is this RNIC's own address";
    }
    if (std::ranges::none_of(port.addresses,
                             [&](const auto& own) { return own.address.is_v4() == to.is_v4(); })) {
        return to.is_v4() ? "needs an IPv4 address on the port" : "needs an IPv6 address on the port";
    }
    return port.next_hop(to) ? "" : "is in none of the port's subnets, and the port has no gateway for it";
}

void DaemonSite::check_destination(const wire::IpAddress& to) const {
    if (const std::string_view problem = destination_problem(to); !problem.empty()) {
        refuse("to", fmt::format("{} {}", to_string(to), problem));
    }
}

}  // namespace spindrift::apps::workload
