// The keys that both daemons share: all that concerns the driver rather than an engine.
#pragma once

#include "apps/cli/options.hpp"
#include "apps/keys/operating_keys.hpp"
#include "apps/output/output_folder.hpp"
#include "common/config/document.hpp"
#include "common/driver/dpdk/settings.hpp"
#include "common/driver/layout.hpp"
#include "common/net/traffic_class.hpp"

namespace spindrift::apps {

enum class Direction : std::uint8_t { out, in };

constexpr auto enum_names(Direction /*unused*/) {
    return std::to_array<std::string_view>({"out", "in"});
}

struct NodeConfig {
    struct Port {
        std::string name;
        std::optional<dpdk::DeviceSpec> device;
        std::optional<std::uint16_t> lcore;
        std::optional<std::uint16_t> queues;
        dpdk::NicSettings nic;
        std::optional<std::filesystem::path> replay;
        std::optional<std::filesystem::path> record;
    };

    struct PortFault : Fault {
        std::string port;
        Direction direction = Direction::out;
    };

    struct Capture {
        std::string name;
        std::string port;
        std::string file_name;  ///< Filled in by `resolve`.
    };

    std::vector<std::filesystem::path> plugins;
    std::optional<std::string> name;
    std::uint64_t seed = 1;
    dpdk::Settings dpdk;
    std::vector<Port> ports;
    std::vector<TrafficClass> classes;
    std::vector<PortFault> faults;
    std::vector<Capture> captures;
    OperatingKeys operating;

    /// With the port's faults, and nothing else yet.
    Outlet outlet_of(const Port& port) const;
};

void describe(config::Section& root, NodeConfig& node);

/// What the driver needs of a node.
struct Placement {
    /// With only the lcores that have a port.
    dpdk::Settings dpdk;
    /// In the order of the ports. Their MTU is for the engine's owner to fill in.
    std::vector<dpdk::DeviceSettings> devices;
};

/// Checks the keys against each other, fills in `name`, and spreads the ports over the lcores. With
/// `uses_all_lcores`, ports get as many queues as that takes unless they say otherwise.
Placement resolve(NodeConfig& node, const std::filesystem::path& file, Clock clock,
                  config::Document& document, bool uses_all_lcores = false);

/// The file of `[capture.NAME]`. It refuses a name that would lead out of the output folder.
std::string capture_file_name(const std::string& name, const config::Document& document);

/// Refuses a capture that would replace a file which a port reads or writes.
void check_capture_files(const NodeConfig& node, const std::filesystem::path& folder,
                         const config::Document& document);

/// The node's captures, and the files of its ports.
OutputFolder::Claims claims_of(const NodeConfig& node);
void add_claims(const dpdk::DeviceSpec& device, OutputFolder::Claims& claims);

/// The key `name`, or the file's stem, if it can name a folder.
std::string checked_name(const std::optional<std::string>& given, const std::filesystem::path& file,
                         const config::Document& document);

void check_classes(const std::vector<TrafficClass>& classes, const config::Document& document);

/// For the virtual clock, under which no key of `[dpdk]` has an effect.
void warn_of_dpdk_keys(std::string_view reason, config::Document& document);

/// The index of `name` among `names`, or an error at `key` that lists or suggests them.
std::size_t find_named(std::string_view name, std::span<const std::string_view> names, std::string_view table,
                       const config::Document& document, config::KeyPath key);

template <typename Named>
std::vector<std::string_view> names_of(const std::vector<Named>& list) {
    std::vector<std::string_view> names;
    names.reserve(list.size());
    for (const Named& named : list) {
        names.emplace_back(named.name);
    }
    return names;
}

}  // namespace spindrift::apps
