#include "apps/daemon/node_driver.hpp"

namespace spindrift::apps {

dpdk::Wiring NodeDriver::wire(PortId port, std::optional<Rate> rate) {
    rates_[port] = rate;
    return wiring_in(node_, port);
}

void NodeDriver::rewire(const NodeConfig& node) {
    std::vector<std::pair<dpdk::Runtime::Plug, dpdk::Wiring>> ports;
    ports.reserve(rates_.size());
    for (const auto& [port, rate] : rates_) {
        ports.emplace_back(runtime()->plug_of(port), wiring_in(node, port));
    }
    runtime()->rewire(ports, captures_);
}

dpdk::Wiring NodeDriver::wiring_in(const NodeConfig& node, PortId port) {
    const NodeConfig::Port& settings = node.ports[port];
    std::vector<std::filesystem::path> files;
    for (const NodeConfig::Capture& capture : node.captures) {
        if (capture.port == settings.name) {
            files.push_back(folder_.drafts() / capture.file_name);
        }
    }
    dpdk::Wiring wiring = node.wiring_of(settings);
    wiring.rate = rates_.at(port);
    try {
        wiring.in.captures = captures_.open(files);
        if (settings.record) {
            files.push_back(folder_.draft_of(*settings.record));
        }
        wiring.out.captures = captures_.open(files);
    } catch (const std::runtime_error& error) {
        throw config::Error{error.what()};
    }
    return wiring;
}

}  // namespace spindrift::apps
