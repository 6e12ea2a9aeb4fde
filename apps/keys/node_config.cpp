#include "apps/keys/node_config.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include <fmt/format.h>

#include "apps/keys/node_keys.hpp"
#include "common/capture/reader.hpp"
#include "common/config/text.hpp"
#include "common/core/port_sharer.hpp"
#include "switch/config/validate.hpp"

namespace spindrift::apps {
namespace {

namespace fs = std::filesystem;
using config::quote;

/// What two ports cannot share, other than the device itself.
std::vector<std::string> exclusive_parts_of(const dpdk::DeviceSpec& device) {
    std::vector<std::string> claims{"the device " + quote(device.name())};
    if (const auto socket = device.control_socket()) {
        // One memif socket serves several links, which their ids tell apart.
        const bool is_memif = device.driver() == dpdk::Pmd::memif;
        claims.push_back(fmt::format("the {} end of the socket {}{}", socket->is_server ? "server" : "client",
                                     quote(socket->path),
                                     is_memif ? " with id=" + device.get("id").value_or("0") : ""));
    }
    return claims;
}

void check_clock(const NodeConfig::Port& port, Clock clock, const config::Document& document) {
    if (clock != Clock::live) {
        if (port.device) {
            document.error(
                {"port", port.name, "device"},
                "--clock virtual drives no device; give the port `replay` and `record` in its place");
        }
    } else if (port.replay || port.record) {
        document.error({"port", port.name, port.replay ? "replay" : "record"},
                       "needs --clock virtual; under the live clock a port has a `device`");
    } else if (!port.device) {
        document.error({"port", port.name, "device"},
                       "missing; expected " + config::Format<dpdk::DeviceSpec>::expected());
    }
}

/// Whether any other device is a NIC is known only once it is open.
void check_nic_keys(const NodeConfig::Port& port, const config::Document& document) {
    using enum dpdk::Pmd;
    const dpdk::Pmd driver = port.device ? port.device->driver() : other;
    for (const char* key : {"speed", "fec", "pauses"}) {
        if (driver != pci && driver != null && driver != other && document.is_set({"port", port.name, key})) {
            document.error({"port", port.name, key}, "it is for NICs, and this is a virtual device");
        }
    }
}

/// One spelling for each file, whatever links lead to it.
std::string identity(const fs::path& file) {
    std::error_code error;
    const fs::path resolved = fs::weakly_canonical(fs::absolute(file), error);
    return error ? file : resolved;
}

std::optional<fs::path> input_of(const NodeConfig::Port& port) {
    return port.device ? std::optional<fs::path>{port.device->get("rx_pcap")} : port.replay;
}

std::optional<fs::path> output_of(const NodeConfig::Port& port) {
    return port.device ? std::optional<fs::path>{port.device->get("tx_pcap")} : port.record;
}

bool is_same_file(const std::optional<fs::path>& a, const std::optional<fs::path>& b) {
    std::error_code ignored;
    return a && b && (identity(*a) == identity(*b) || fs::equivalent(*a, *b, ignored));
}

void check_files(const NodeConfig::Port& port, const std::vector<NodeConfig::Port>& ports,
                 const config::Document& document) {
    for (const NodeConfig::Port& other : ports) {
        if (const auto output = output_of(port); &other < &port && is_same_file(output, output_of(other))) {
            document.error({"port", port.name, port.device ? "device" : "record"},
                           fmt::format("port {} already has the output file {}", quote(other.name),
                                       quote(output->string())));
        }
        if (const auto input = input_of(port); is_same_file(input, output_of(other))) {
            document.error({"port", port.name, port.device ? "device" : "replay"},
                           fmt::format("{} is also a {}, which would erase it", quote(input->string()),
                                       port.device ? "tx_pcap" : "`record`"));
        }
    }
}

/// Reads it through, so that a bad file is refused before any output is replaced. A pipe can be read only
/// once.
void check_replay(const NodeConfig::Port& port, const config::Document& document) {
    std::error_code ignored;
    if (!port.replay || fs::is_fifo(*port.replay, ignored)) {
        return;
    }
    try {
        for (capture::Reader reader{*port.replay}; reader.front();) {
            reader.advance();
        }
    } catch (const capture::BadCapture& bad) {
        document.error({"port", port.name, "replay"}, config::printable(bad.what()));
    }
}

void check_ports(const std::vector<NodeConfig::Port>& ports, Clock clock, const config::Document& document) {
    if (ports.empty()) {
        document.error({"port"}, fmt::format("missing; expected a table such as [port.eth0], with {}",
                                             clock == Clock::live ? "a device" : "`replay` or `record`"));
    }
    std::map<std::string, std::string_view> owners;
    for (const NodeConfig::Port& port : ports) {
        check_clock(port, clock, document);
        check_nic_keys(port, document);
        for (const std::string& claim :
             port.device ? exclusive_parts_of(*port.device) : std::vector<std::string>{}) {
            if (const auto [owner, is_new] = owners.emplace(claim, port.name); !is_new) {
                document.error({"port", port.name, "device"},
                               fmt::format("port {} already has {}", quote(owner->second), claim));
            }
        }
    }
    for (const NodeConfig::Port& port : ports) {
        check_files(port, ports, document);
        check_replay(port, document);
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

/// Its own `lcore`, which is in `load` already, and then the least loaded.
std::vector<std::uint16_t> choose_cpus(const NodeConfig::Port& port, std::size_t count,
                                       std::span<const std::uint16_t> cpus, std::vector<std::size_t>& load) {
    std::vector<std::size_t> order(cpus.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {},
                             [&](std::size_t at) { return std::pair{port.lcore != cpus[at], load[at]}; });
    std::vector<std::uint16_t> chosen;
    for (const std::size_t at : std::span{order}.first(count)) {
        load[at] += port.lcore != chosen.emplace_back(cpus[at]) ? 1 : 0;
    }
    return chosen;
}

Placement place(const NodeConfig& node, bool uses_all_lcores, config::Document& document) {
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
        dpdk::DeviceSettings& device = placement.devices.emplace_back(
            dpdk::DeviceSettings{.name = port.name, .spec = *port.device, .nic = port.nic});
        const std::size_t fair_share =
            std::clamp<std::size_t>(node.dpdk.lcores.size() / node.ports.size(), 1, max_lanes);
        const std::size_t queues = port.queues.value_or(uses_all_lcores && !port.lcore ? fair_share : 1);
        if (queues > std::max<std::size_t>(cpus.size(), 1)) {
            document.error(
                {"port", port.name, "queues"},
                fmt::format("{} queues need as many CPUs in dpdk.lcores, which has {}", queues, cpus.size()));
        }
        if (cpus.empty()) {
            continue;
        }
        device.lcores.clear();
        for (const std::uint16_t cpu : choose_cpus(port, queues, cpus, load)) {
            device.lcores.push_back(std::ranges::find(used, cpu) - used.begin());
            if (device.lcores.back() == used.size()) {
                used.push_back(cpu);
            }
        }
    }
    for (const std::uint16_t cpu : cpus) {
        if (std::ranges::count(used, cpu) == 0) {
            document.warning(
                {"dpdk", "lcores"},
                fmt::format("CPU {} has no port, and is not used; a port's `queues` spreads it", cpu));
        }
    }
    return placement;
}

Placement place_on_one_thread(const NodeConfig& node, config::Document& document) {
    constexpr std::string_view reason = "under --clock virtual";
    warn_of_dpdk_keys(reason, document);
    Placement placement;
    for (const NodeConfig::Port& port : node.ports) {
        for (const char* key : {"lcore", "queues", "speed", "fec", "pauses"}) {
            document.no_effect({"port", port.name, key}, reason);
        }
        placement.devices.push_back({.name = port.name});
    }
    return placement;
}

}  // namespace

Outlet NodeConfig::outlet_of(const Port& port) const {
    Outlet outlet{.seed = derive_seed(derive_seed(seed, name.value_or("")), port.name)};
    for (const PortFault& fault : faults) {
        if (fault.port == port.name && (fault.direction == Direction::in || fault.is_link_wide())) {
            outlet.in.faults.push_back(static_cast<const Fault&>(fault));
        }
        if (fault.port == port.name && (fault.direction == Direction::out || fault.is_link_wide())) {
            outlet.out.faults.push_back(static_cast<const Fault&>(fault));
        }
    }
    return outlet;
}

std::string capture_file_name(const std::string& name, const config::Document& document) {
    if (name.find('/') != std::string::npos) {
        document.error({"capture", name},
                       "a capture is written to NAME.pcap, so its name cannot have a \"/\"");
    }
    return name + ".pcap";
}

void check_capture_files(const NodeConfig& node, const fs::path& folder, const config::Document& document) {
    for (const NodeConfig::Capture& capture : node.captures) {
        const fs::path file = folder / capture.file_name;
        for (const NodeConfig::Port& port : node.ports) {
            if (is_same_file(file, input_of(port)) || is_same_file(file, output_of(port))) {
                document.error(
                    {"capture", capture.name},
                    fmt::format("it would replace {}, which port {} uses: rename it, or change --out",
                                quote(file.string()), quote(port.name)));
            }
        }
    }
}

OutputFolder::Claims claims_of(const NodeConfig& node) {
    OutputFolder::Claims claims{.inputs = node.plugins};
    for (const NodeConfig::Capture& capture : node.captures) {
        claims.captures.insert(capture.file_name);
    }
    for (const NodeConfig::Port& port : node.ports) {
        if (port.device) {
            add_claims(*port.device, claims);
        }
        if (port.replay) {
            claims.inputs.push_back(*port.replay);
        }
        if (port.record) {
            claims.recordings.push_back(*port.record);
        }
    }
    return claims;
}

void add_claims(const dpdk::DeviceSpec& device, OutputFolder::Claims& claims) {
    for (const auto& [key, path] : device.arguments()) {
        if (path && (key == "rx_pcap" || key == "tx_pcap")) {
            (key == "rx_pcap" ? claims.inputs : claims.streams).emplace_back(*path);
        }
    }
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

void warn_of_dpdk_keys(std::string_view reason, config::Document& document) {
    for (const char* key : {"lcores", "idle", "burst", "shaper_slack", "hugepages", "mbufs", "rx_descriptors",
                            "tx_descriptors", "tx_ring_bytes"}) {
        document.no_effect({"dpdk", key}, reason);
    }
}

Placement resolve(NodeConfig& node, const std::filesystem::path& file, Clock clock,
                  config::Document& document, bool uses_all_lcores) {
    node.name = checked_name(node.name, file, document);
    node.dpdk.telemetry_prefix = node.operating.telemetry_prefix(*node.name);
    check_operating_keys(clock, document);
    check_ports(node.ports, clock, document);
    check_classes(node.classes, document);
    for (const NodeConfig::PortFault& fault : node.faults) {
        find_named(fault.port, names_of(node.ports), "port", document, {"fault", fault.name, "port"});
    }
    for (NodeConfig::Capture& capture : node.captures) {
        capture.file_name = capture_file_name(capture.name, document);
        find_named(capture.port, names_of(node.ports), "port", document, {"capture", capture.name, "port"});
    }
    return clock == Clock::live ? place(node, uses_all_lcores, document)
                                : place_on_one_thread(node, document);
}

}  // namespace spindrift::apps
