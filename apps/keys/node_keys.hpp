// The keys that a daemon's file and a scenario share.
#pragma once

#include "common/config/section.hpp"
#include "common/driver/dpdk/settings.hpp"
#include "common/driver/fault.hpp"
#include "common/net/traffic_class.hpp"

namespace spindrift {

template <>
struct config::Format<dpdk::DeviceSpec> {
    static std::string expected() {
        return R"(a DPDK device such as "0000:3b:00.0" or "net_tap0,iface=tap0")";
    }
    static dpdk::DeviceSpec read(const Value& value);
    static Scalar write(const dpdk::DeviceSpec& spec) { return spec.text(); }
};

/// All but its place.
void describe(config::Section& section, Fault& fault);

void describe(config::Section& section, TrafficClass& traffic_class);

namespace dpdk {
void describe(config::Section& section, Settings& settings);
}

}  // namespace spindrift
