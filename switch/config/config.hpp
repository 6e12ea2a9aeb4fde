// The switch engine's keys in a config file.
#pragma once

#include "common/config/document.hpp"
#include "switch/config/group_config.hpp"

namespace spindrift::switching {

/// A switch as its file spells it, with ports by name.
struct Config {
    struct NamedRoute {
        std::string name;
        wire::IpPrefix prefix;
        std::vector<std::string> ports;
    };

    struct NamedNeighbour {
        std::string name;
        wire::IpAddress address{};
        wire::MacAddress mac{};
        std::optional<std::string> port;
    };

    /// The switch's part of a `[class.NAME]`.
    struct ClassOptions {
        std::string name;
        std::optional<std::string> load_balancer;
        std::optional<EcnSettings> ecn;

        void apply(std::uint8_t dscp, Settings& to) const;
    };

    /// What a `[port.NAME]` asks of the driver.
    struct PortOptions {
        std::string name;
        std::optional<bool> segments;
    };

    /// The driver fills in `seed`, `classes` and each port's `shard`, and may lower a port's `mtu`.
    Settings settings;
    std::vector<NamedRoute> routes;
    std::vector<NamedNeighbour> neighbours;
    std::vector<ClassOptions> classes;
    std::vector<GroupConfig> groups;
    std::vector<PortOptions> port_options;
};

/// `[switch]`, `[route.*]`, `[neighbour.*]`, `[multicast.*]`, and the engine's keys of `[port.*]` and
/// `[class.*]`.
void describe(config::Section& root, Config& config);

/// The keys of `[switch]`.
void describe(config::Section& section, Settings& settings);

/// Those of them that all switches of a scenario share: all but `mac` and `gateway`.
void describe_shared(config::Section& section, Settings& settings);

void describe(config::Section& section, PortSettings& port);
void describe(config::Section& section, Config::NamedRoute& route);
void describe(config::Section& section, Config::NamedNeighbour& neighbour);
void describe(config::Section& section, Config::ClassOptions& options);

void check_trimming(const Settings& settings, const config::Document& document);

/// Settings that `make_shard` accepts. Throws `config::Error` at the key that is at fault.
Settings resolve(const Config& config, config::Document& document);

constexpr std::array<std::string_view, 2> enum_names(PortRole /*role*/) {
    return {"host", "fabric"};
}

constexpr std::array<std::string_view, 2> enum_names(Trust /*trust*/) {
    return {"dscp", "pcp"};
}

}  // namespace spindrift::switching
