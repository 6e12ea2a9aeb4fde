// Opens a host to verbs programs, under its node's name.
#pragma once

#include <memory>
#include <optional>

#include "apps/cli/run_directory.hpp"
#include "apps/host/host.hpp"
#include "rnic_emu/verbs/service/server.hpp"

namespace spindrift::apps {

extern const Doorway verbs_doorway;

/// Beside the socket: what programs would find in /sys/class/infiniband.
inline constexpr std::string_view sysfs_suffix = ".sysfs";

class VerbsAccess {
public:
    /// Which of its RNIC's ports a host serves.
    struct Place {
        std::size_t port;
        std::size_t port_count;
        std::optional<std::string> tap;
        /// Empty if it does not know.
        rnic::verbs::HostTest is_host;
    };

    /// Without a socket the host still does its other work, so that is only a warning. Throws `config::Error`
    /// if the tap cannot be made.
    VerbsAccess(workload::Host& host, const std::string& node, const Place& place = {0, 1});
    VerbsAccess(const VerbsAccess&) = delete;
    VerbsAccess& operator=(const VerbsAccess&) = delete;
    ~VerbsAccess();

    rnic::verbs::Server& server() const { return *server_; }
    const std::string& node() const { return node_; }

    /// For those that `spindrift exec` does not start. Throws `config::Error`.
    void prepare_for_programs() const;

private:
    std::string node_;
    /// Why it has no socket.
    std::string problem_;
    std::unique_ptr<rnic::verbs::Server> server_;
    std::filesystem::path sysfs_;
    std::filesystem::path scenario_folder_;
};

}  // namespace spindrift::apps
