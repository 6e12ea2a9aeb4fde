#include "apps/daemon/node_config.hpp"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "common/config/text.hpp"
#include "switch/validate.hpp"

namespace spindrift::apps {
namespace {

using config::quote;

/// What two ports cannot share, other than the device itself.
std::vector<std::string> claims_of(const dpdk::DeviceSpec& device) {
    std::vector<std::string> claims{"the device " + quote(device.name())};
    if (const auto socket = device.control_socket()) {
        // One memif socket serves several links, which their ids tell apart.
        const bool is_memif = device.driver() == dpdk::Driver::memif;
        claims.push_back(fmt::format("the {} end of the socket {}{}", socket->is_server ? "server" : "client",
                                     quote(socket->path),
                                     is_memif ? " with id=" + device.get("id").value_or("0") : ""));
    }
    if (const auto capture = device.get("tx_pcap")) {
        claims.push_back("the output file " + quote(*capture));
    }
    return claims;
}

void check_ports(const std::vector<NodeConfig::Port>& ports, const config::Document& document) {
    if (ports.empty()) {
        document.error({"port"}, "missing; expected a table such as [port.eth0], with a device");
    }
    std::map<std::string, std::string_view> owners;
    for (const NodeConfig::Port& port : ports) {
        for (const std::string& claim : claims_of(port.device)) {
            if (const auto [owner, is_new] = owners.emplace(claim, port.name); !is_new) {
                document.error({"port", port.name, "device"},
                               fmt::format("port {} already has {}", quote(owner->second), claim));
            }
        }
    }
    for (const NodeConfig::Port& port : ports) {
        const auto input = port.device.get("rx_pcap");
        if (input && owners.contains("the output file " + quote(*input))) {
            document.error({"port", port.name, "device"},
                           quote(*input) + " is also a tx_pcap, which would erase it");
        }
    }
}

/// The CPUs to poll on. Without `dpdk.lcores`, they are those that the ports name.
std::vector<std::uint16_t> offered_cpus(const NodeConfig& node, const config::Document& document) {
    std::vector<std::uint16_t> cpus = node.dpdk.lcores;
    for (const NodeConfig::Port& port : node.ports) {
        if (port.lcore && std::ranges::count(cpus, *port.lcore) == 0) {
            if (!node.dpdk.lcores.empty()) {
                document.error({"port", port.name, "lcore"},
                               fmt::format("expected one of dpdk.lcores, which are {}, got {}",
                                           fmt::join(cpus, ", "), *port.lcore));
            }
            cpus.push_back(*port.lcore);
        }
    }
    return cpus;
}

Placement place(const NodeConfig& node, config::Document& document) {
    const std::vector<std::uint16_t> cpus = offered_cpus(node, document);
    std::vector<std::size_t> load;
    load.reserve(cpus.size());
    for (const std::uint16_t cpu : cpus) {
        load.push_back(std::ranges::count(node.ports, cpu, &NodeConfig::Port::lcore));
    }

    Placement placement{node.dpdk};
    std::vector<std::uint16_t>& used = placement.dpdk.lcores;
    used.clear();
    for (const NodeConfig::Port& port : node.ports) {
        dpdk::DeviceSettings& device =
            placement.devices.emplace_back(dpdk::DeviceSettings{port.name, port.device});
        if (cpus.empty()) {
            continue;
        }
        const auto least_loaded = std::ranges::min_element(load);
        const std::uint16_t cpu = port.lcore.value_or(cpus[least_loaded - load.begin()]);
        *least_loaded += port.lcore ? 0 : 1;
        device.lcore = std::ranges::find(used, cpu) - used.begin();
        if (device.lcore == used.size()) {
            used.push_back(cpu);
        }
    }
    for (const std::uint16_t cpu : cpus) {
        if (std::ranges::count(used, cpu) == 0) {
            document.warning({"dpdk", "lcores"}, fmt::format("CPU {} has no port, and is not used", cpu));
        }
    }
    return placement;
}

}  // namespace

dpdk::PortFaults NodeConfig::faults_of(const Port& port) const {
    dpdk::PortFaults chosen{.seed = derive_seed(derive_seed(seed, name.value_or("")), port.name)};
    for (const PortFault& fault : faults) {
        if (fault.port == port.name) {
            (fault.direction == Direction::in ? chosen.in : chosen.out)
                .push_back(static_cast<const Fault&>(fault));
        }
    }
    return chosen;
}

std::size_t find_named(std::string_view name, std::span<const std::string_view> names, std::string_view table,
                       const config::Document& document, config::KeyPath key) {
    if (const auto found = std::ranges::find(names, name); found != names.end()) {
        return found - names.begin();
    }
    document.error(key, fmt::format("expected the name of a {}, got {}; {}", table, quote(name),
                                    names.empty() ? fmt::format("there is no [{}.NAME]", table)
                                                  : "it can be " + config::one_of(names)));
}

std::string checked_name(const std::optional<std::string>& given, const std::filesystem::path& file,
                         const config::Document& document) {
    std::string name = given.value_or(config::printable(file.stem().string()));
    constexpr std::size_t max_length = 64;
    if (name.empty() || name.size() > max_length || name == "." || name == ".." ||
        name.find('/') != std::string::npos) {
        document.error({"name"},
                       fmt::format("expected a folder's name of up to {} bytes, without \"/\", got {}",
                                   max_length, quote(name)));
    }
    return name;
}

void check_classes(const std::vector<TrafficClass>& classes, const config::Document& document) {
    for (const TrafficClass& each : classes) {
        if (const auto first = std::ranges::find(classes, each.dscp, &TrafficClass::dscp); &*first != &each) {
            document.error({"class", each.name, "dscp"},
                           fmt::format("class {} already has DSCP {}", quote(first->name), each.dscp));
        }
    }
    if (const auto problem = switching::check_classes(classes)) {
        document.error({"class", classes[problem->index].name, problem->key}, problem->message);
    }
}

Placement resolve(NodeConfig& node, const std::filesystem::path& file, config::Document& document) {
    node.name = checked_name(node.name, file, document);
    check_ports(node.ports, document);
    check_classes(node.classes, document);
    for (const NodeConfig::PortFault& fault : node.faults) {
        find_named(fault.port, names_of(node.ports), "port", document, {"fault", fault.name, "port"});
    }
    return place(node, document);
}

}  // namespace spindrift::apps
