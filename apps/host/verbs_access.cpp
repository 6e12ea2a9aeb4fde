#include "apps/host/verbs_access.hpp"

#include <fstream>

#include <fmt/core.h>
#include <sys/resource.h>

#include "apps/cli/log.hpp"
#include "apps/host/sysfs.hpp"
#include "common/config/document.hpp"
#include "rnic_emu/device/device.hpp"
#include "rnic_emu/verbs/call.hpp"

namespace spindrift::apps {
namespace {

/// A program can lose thousands of QPs at once, and an lcore must not wait for the terminal.
rnic::verbs::FailureLog failure_log(std::string host) {
    constexpr unsigned most = 16;
    return [host = std::move(host), count = 0U](rnic::Qpn qpn, const rnic::QpStatus& qp,
                                                std::string_view cause) mutable {
        if (count == most) {
            return;
        }
        std::string program;
        std::getline(std::ifstream{fmt::format("/proc/{}/comm", qp.owner)}, program);
        log::warning(fmt::format(
            "{}: QP {:#08x} of {} (pid {}){} failed: {}{}", host, qpn,
            program.empty() ? "a program" : program, qp.owner,
            qp.peer.is_unspecified()
                ? ""
                : fmt::format(", to QP {:#08x} at {},", qp.remote_qpn, to_string(qp.peer)),
            cause.empty() ? fmt::format("{}: {}", name(qp.failure->status), likely_cause(qp.failure->status))
                          : std::string{cause},
            ++count == most ? "; further ones are only counted, in qp_errors" : ""));
    };
}

}  // namespace

const Doorway verbs_doorway{".verbs", rnic::verbs::socket_type, "RNIC"};

VerbsAccess::VerbsAccess(workload::Host& host, const std::string& node, const Place& place) : node_(node) {
    // Each program takes a few descriptors, and one more for each of its channels.
    if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    rnic::verbs::ServerSettings settings{.tap = place.tap,
                                         .is_in_scenario = node.find('/') != std::string::npos,
                                         .device_count = static_cast<std::uint32_t>(place.port_count),
                                         .log = failure_log(node.substr(node.rfind('/') + 1))};
    if (place.is_host) {
        settings.is_host = place.is_host;
    }
    try {
        settings.listener = std::make_unique<os::Listener>(
            rnic::verbs::socket_of(prepare_node_file(node, verbs_doorway.suffix), place.port,
                                   host.device().environment().lane),
            verbs_doorway.socket_type);
        sysfs_ = node_file(node, sysfs_suffix);
        std::filesystem::remove_all(sysfs_);
        scenario_folder_ = settings.is_in_scenario ? sysfs_.parent_path() : "";
    } catch (const std::runtime_error& error) {
        problem_ = error.what();
        log::warning("programs cannot reach " + node + ": " + problem_);
    }
    try {
        server_ = rnic::verbs::make_server(host, host.device(), std::move(settings));
    } catch (const std::system_error& error) {
        throw config::Error{error.what()};
    }
}

void VerbsAccess::prepare_for_programs() const {
    if (!problem_.empty()) {
        throw config::Error{"programs cannot reach " + node_ + ": " + problem_};
    }
    write_sysfs(sysfs_, {&server_->description(), 1});
    server_->expect_listeners();
}

VerbsAccess::~VerbsAccess() {
    std::error_code ignored;
    std::filesystem::remove_all(sysfs_, ignored);
    server_.reset();
    // A scenario's folder goes with its last node.
    std::filesystem::remove(scenario_folder_, ignored);
}

}  // namespace spindrift::apps
