// What differs between two effective configs, and whether a running node can take that on.
#pragma once

#include <string>
#include <vector>

namespace spindrift::apps {

struct ConfigChanges {
    /// Both are as `config::effective_config` writes them.
    ConfigChanges(const std::string& from, const std::string& to);

    /// The keys whose values differ.
    std::vector<std::string> live;
    std::vector<std::string> needing_restart;
};

/// For messages.
inline constexpr std::string_view live_keys =
    "a daemon's route.*, fault.*, capture.*, tenant.*, a workload's weight and latency_sensitive, "
    "switch.ecn.*, switch.pfc.alpha and log.level";

}  // namespace spindrift::apps
