#include "apps/host/verbs_access.hpp"

#include <sys/resource.h>

#include "apps/cli/log.hpp"
#include "common/config/document.hpp"
#include "rnic_emu/device/device.hpp"
#include "rnic_emu/verbs/call.hpp"

namespace spindrift::apps {

const Doorway verbs_doorway{".verbs", rnic::verbs::socket_type, "RNIC"};

VerbsAccess::VerbsAccess(workload::Host& host, const std::string& node, const Place& place) {
    // Each program takes a few descriptors, and one more for each of its channels.
    if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    rnic::verbs::ServerSettings settings{.tap = place.tap,
                                         .is_in_scenario = node.find('/') != std::string::npos,
                                         .device_count = static_cast<std::uint32_t>(place.port_count)};
    try {
        settings.listener = std::make_unique<os::Listener>(
            rnic::verbs::socket_of(prepare_node_file(node, verbs_doorway.suffix), place.port,
                                   host.device().environment().lane),
            verbs_doorway.socket_type);
        sysfs_ = node_file(node, sysfs_suffix);
        std::filesystem::remove_all(sysfs_);
        scenario_folder_ = settings.is_in_scenario ? sysfs_.parent_path() : "";
    } catch (const std::runtime_error& error) {
        log::warning("`spindrift exec` cannot reach " + node + ": " + error.what());
    }
    try {
        server_ = rnic::verbs::make_server(host, host.device(), std::move(settings));
    } catch (const std::system_error& error) {
        throw config::Error{error.what()};
    }
}

VerbsAccess::~VerbsAccess() {
    std::error_code ignored;
    std::filesystem::remove_all(sysfs_, ignored);
    server_.reset();
    // A scenario's folder goes with its last node.
    std::filesystem::remove(scenario_folder_, ignored);
}

}  // namespace spindrift::apps
