#include "apps/keys/operating_keys.hpp"

#include <algorithm>

namespace spindrift::apps {

std::string OperatingKeys::telemetry_prefix(std::string_view name) const {
    std::string prefix = "spindrift-" + std::string{name};
    std::ranges::replace_if(
        prefix,
        [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '-' && letter != '.'; },
        '_');
    return has_telemetry ? prefix : "";
}

void describe(config::Section& root, OperatingKeys& keys) {
    root.table("log", "What goes to standard error.")
        .key("level", keys.log_level, "The least that is logged.");
    config::Section metrics = root.table(
        "metrics",
        "Counters for other tools, under the live clock. See [Operating](../guides/operating.md).");
    metrics.key("telemetry", keys.has_telemetry, "Whether `dpdk-telemetry.py -f spindrift-NAME` finds it.");
    metrics.key("port", keys.prometheus_port, "The TCP port on which Prometheus finds `/metrics`.",
                {.min = 1, .unset = "no endpoint"});
    metrics.when(keys.prometheus_port.has_value(), "port", [&] {
        metrics.key("address", keys.prometheus_address,
                    "The address that it listens on. It has no authentication.");
    });
}

void check_operating_keys(Clock clock, config::Document& document) {
    if (clock != Clock::live) {
        document.no_effect({"metrics", "port"}, "under the virtual clock");
    }
}

}  // namespace spindrift::apps
