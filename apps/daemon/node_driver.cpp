#include "apps/daemon/node_driver.hpp"

namespace spindrift::apps {

dpdk::Wiring NodeDriver::wire(PortId port, std::optional<Rate> rate) {
    const NodeConfig::Port& settings = node_.ports[port];
    std::vector<std::filesystem::path> files;
    for (const NodeConfig::Capture& capture : node_.captures) {
        if (capture.port == settings.name) {
            files.push_back(folder_ / capture.file_name);
        }
    }
    dpdk::Wiring wiring = node_.wiring_of(settings);
    wiring.rate = rate;
    try {
        wiring.in.captures = captures_.open(files);
        if (settings.record) {
            files.push_back(*settings.record);
        }
        wiring.out.captures = captures_.open(files);
    } catch (const std::runtime_error& error) {
        throw config::Error{error.what()};
    }
    return wiring;
}

}  // namespace spindrift::apps
