#include "apps/daemon/daemon_plant.hpp"

namespace spindrift::apps {

std::vector<LiveNode> DaemonPlant::nodes() {
    LiveNode node{*daemon_.node().name};
    for (const NodeConfig::Port& port : daemon_.node().ports) {
        node.ports.push_back(
            {port.name, plan_.end_of(node.ports.size()), port.name, "port = " + config::quote(port.name)});
    }
    daemon_.show_engines(node);
    return {node};
}

Plant::Draft DaemonPlant::draft(config::Document& document) {
    const std::shared_ptr<Daemon> next = daemon_.blank();
    next->configure(document, file_, Clock::live);
    check_capture_files(next->node(), folder_.path(), document);
    // A port's place in the file is its number.
    if (names_of(next->node().ports) != names_of(daemon_.node().ports)) {
        throw config::Error{"ports cannot be added, removed or put in another order without a restart"};
    }
    folder_.check(claims_of(next->node()).captures);
    return {next->effective_config(), next->node().operating, [this, next] {
                driver_.connect(plan_.layout(next->node(), folder_));
                daemon_.adopt(*next, driver_);
                folder_.change_captures(claims_of(next->node()).captures);
            }};
}

}  // namespace spindrift::apps
