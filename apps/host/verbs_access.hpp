// Opens a live host to `spindrift exec`, under its node's name.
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
    };

    /// Without a socket the host still does its other work, so that is only a warning. Throws `config::Error`
    /// if the tap cannot be made.
    VerbsAccess(workload::Host& host, const std::string& node, const Place& place = {0, 1});
    VerbsAccess(const VerbsAccess&) = delete;
    VerbsAccess& operator=(const VerbsAccess&) = delete;
    ~VerbsAccess();

    /// What the driver drives in place of the host.
    Engine& engine() const { return *server_; }

private:
    std::unique_ptr<Engine> server_;
    std::filesystem::path sysfs_;
    std::filesystem::path scenario_folder_;
};

}  // namespace spindrift::apps
