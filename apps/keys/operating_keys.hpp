// `[log]` and `[metrics]`, which mean the same to a daemon and to a scenario.
#pragma once

#include "apps/cli/log.hpp"
#include "apps/cli/options.hpp"
#include "common/config/document.hpp"
#include "common/wire/address.hpp"

namespace spindrift::apps {

struct OperatingKeys {
    log::Level log_level = log::Level::info;
    bool has_telemetry = true;
    std::optional<std::uint16_t> prometheus_port;
    wire::IpAddress prometheus_address = wire::IpAddress::from_v4(wire::Be32{0x7f000001});

    /// What `dpdk-telemetry.py -f` takes; empty if it is off.
    std::string telemetry_prefix(std::string_view name) const;
};

void describe(config::Section& root, OperatingKeys& keys);
void check_operating_keys(Clock clock, config::Document& document);

}  // namespace spindrift::apps
