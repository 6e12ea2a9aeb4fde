// Turns a switch's config into its settings: names become ports, and a problem is shown at its key.
#include <bit>
#include <map>

#include "common/config/text.hpp"
#include "common/wire/path_tag.hpp"
#include "switch/buffer/plan.hpp"
#include "switch/config/config.hpp"
#include "switch/config/validate.hpp"

namespace spindrift::switching {
namespace {

class PortNames {
public:
    explicit PortNames(const std::vector<PortSettings>& ports) {
        for (const PortSettings& port : ports) {
            ids_.emplace(port.name, static_cast<PortId>(names_.size()));
            names_.emplace_back(port.name);
        }
    }

    PortId find(std::string_view name, const config::Document& document, config::KeyPath key) const {
        if (const auto found = ids_.find(name); found != ids_.end()) {
            return found->second;
        }
        const auto near = config::nearest(name, names_);
        document.error(key, "expected the name of a port, got " + config::quote(name) +
                                (near ? "; did you mean " + config::quote(*near) + '?' : ""));
    }

private:
    std::vector<std::string_view> names_;
    std::map<std::string_view, PortId> ids_;
};

[[noreturn]] void refuse(const Problem& problem, const Config& config, const config::Document& document) {
    std::string_view name;
    if (problem.table == "port") {
        name = config.settings.ports[problem.index].name;
    } else if (problem.table == "route") {
        name = config.routes[problem.index].name;
    } else if (problem.table == "neighbour") {
        name = config.neighbours[problem.index].name;
    } else if (problem.table == "multicast") {
        name = config.groups[problem.index].name;
    } else if (problem.table == "class" && problem.index < config.settings.classes.size()) {
        name = config.settings.classes[problem.index].name;
    } else {
        document.error({problem.table, problem.key}, problem.message);
    }
    document.error({problem.table, name, problem.key}, problem.message);
}

void warn(const Settings& settings, config::Document& document) {
    if (std::ranges::all_of(settings.ports, &PortSettings::is_routed)) {
        document.no_effect({"switch", "mac_ageing"}, "without a bridged port");
        document.no_effect({"switch", "mac_table_size"}, "without a bridged port");
    }
    const BufferPlan plan{settings};
    const auto largest = std::ranges::max_element(settings.ports, {}, &PortSettings::mtu);
    if (largest != settings.ports.end() && plan.shared().count < largest->mtu) {
        document.warning({"switch", "buffer"},
                         "it cannot hold one frame of the MTU of port " + config::quote(largest->name));
    }
    if (const auto warning = plan.warning()) {
        document.warning({"switch", "buffer"}, *warning);
    }
}

/// The largest RoCEv2 packet that a host can send must fit every fabric port with a tag.
void check_room_for_tags(const Settings& settings, const config::Document& document) {
    constexpr std::uint32_t headers = 84;
    std::uint32_t largest = 0;
    for (const PortSettings& port : settings.ports) {
        if (port.role == PortRole::host && port.mtu >= 256 + headers) {
            largest = std::max(largest,
                               std::min(std::min(std::bit_floor(port.mtu - 80), 4096U) + headers, port.mtu));
        }
    }
    for (const PortSettings& port : settings.ports) {
        if (const std::uint32_t needed = largest + sizeof(wire::PathTag);
            port.role == PortRole::fabric && port.mtu < needed) {
            document.error({"port", port.name, "mtu"},
                           "expected at least " + std::to_string(needed) +
                               ": the load balancer adds a tag of 12 bytes to the hosts' RoCEv2 packets");
        }
    }
}

}  // namespace

void Config::ClassOptions::apply(std::uint8_t dscp, Settings& to) const {
    if (load_balancer) {
        to.class_balancers.push_back({dscp, *load_balancer});
    }
    if (ecn) {
        to.class_ecn.push_back({dscp, *ecn});
    }
}

void check_trimming(const Settings& settings, const config::Document& document) {
    if (settings.trim.enabled && trimmed_priorities(settings) == 0) {
        document.error({"switch", "trim", "enabled"},
                       "PFC protects every class, so no queue would ever be trimmed; set "
                       "switch.pfc.enabled = false, or give a class lossless = false");
    }
}

Settings resolve(const Config& config, config::Document& document) {
    Settings settings = config.settings;
    const PortNames ports{config.settings.ports};
    for (const Config::NamedRoute& named : config.routes) {
        Route& route = settings.routes.emplace_back(Route{named.prefix, {}});
        for (const std::string& port : named.ports) {
            route.ports.push_back(ports.find(port, document, {"route", named.name, "ports"}));
        }
    }
    for (const Config::NamedNeighbour& named : config.neighbours) {
        settings.neighbours.push_back({named.address, named.mac});
        if (named.port) {
            settings.neighbours.back().port =
                ports.find(*named.port, document, {"neighbour", named.name, "port"});
        }
    }
    for (const Config::ClassOptions& options : config.classes) {
        const auto found = std::ranges::find(settings.classes, options.name, &TrafficClass::name);
        if (found != settings.classes.end()) {
            options.apply(found->dscp, settings);
        }
    }
    for (const GroupConfig& named : config.groups) {
        const MulticastGroup& without_ports = named;
        DeclaredGroup& group =
            settings.groups.emplace_back(DeclaredGroup{without_ports, {}, named.is_complete});
        for (const std::string& port : named.ports) {
            group.ports.push_back(ports.find(port, document, {"multicast", named.name, "ports"}));
        }
    }
    if (const std::optional<Problem> problem = check_settings(settings)) {
        refuse(*problem, config, document);
    }
    check_routes_to_members(settings, document);
    if (settings.any_balancer(&BalancerKind::tags)) {
        check_room_for_tags(settings, document);
    }
    check_trimming(settings, document);
    warn(settings, document);
    return settings;
}

}  // namespace spindrift::switching
