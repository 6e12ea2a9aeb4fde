// The frame that both daemons run in: from the command line to summary.json and the exit status.
#pragma once

#include "apps/control/plant.hpp"
#include "apps/keys/node_config.hpp"
#include "apps/results/summary.hpp"

namespace spindrift::apps {

/// What tells one daemon from the other. The frame calls these in the order that they are declared in.
class Daemon {
public:
    struct About {
        std::string_view program;
        std::string_view purpose;
        std::string_view examples;
    };

    struct Plan {
        Placement placement;
        /// For each engine, its lcore.
        std::vector<std::size_t> lcores;
        /// For each port, the engines of its lanes.
        std::vector<std::vector<CableEnd>> ends;
        /// What each port is shaped to.
        std::vector<std::optional<Rate>> rates;
        std::vector<std::pair<CableEnd, CableEnd>> joints;
        /// How many packets the engines would like to be able to hold.
        std::uint32_t packets = 0;
        /// It gives flows.csv and shares.csv.
        bool has_flows = false;
        /// Beside those of its ports.
        std::vector<std::filesystem::path> input_files;

        /// With the faults and captures of `node`.
        Layout layout(const NodeConfig& node, const OutputFolder& folder) const;
        CableEnd end_of(std::size_t port) const { return ends[port].front(); }
    };

    enum class Ending : std::uint8_t { finished, duration, signal };

    Daemon() = default;
    Daemon(const Daemon&) = delete;
    Daemon& operator=(const Daemon&) = delete;
    virtual ~Daemon() = default;

    virtual About about() const = 0;

    /// Reads and checks the config, and touches nothing. Throws `config::Error`.
    virtual Plan configure(config::Document& document, const std::filesystem::path& file, Clock clock) = 0;

    virtual const NodeConfig& node() const = 0;
    virtual std::string effective_config() const = 0;

    /// A line for each port, with its addresses.
    virtual std::vector<std::string> address_plan() const = 0;

    /// Builds and adds the plan's engines.
    virtual void build(Driver& driver) = 0;

    /// Called after each of the driver's steps, to show progress. It says whether the node is finished.
    virtual bool watch(Driver& driver) = 0;

    // For the control plane, while it runs under the live clock.
    virtual std::unique_ptr<Daemon> blank() const = 0;
    virtual void show_engines(LiveNode& node) const = 0;
    virtual switching::Settings switch_settings() const { return {}; }
    virtual Policy policy() const { return {}; }
    /// Gives the engines the live keys of `next`, which is a configured `blank`.
    virtual void adopt(const Daemon& next, Driver& driver) = 0;

    /// Whether a replay may end once its input has, and no frame is due: no timer is worth waiting for.
    virtual bool is_idle() const = 0;

    /// Lets the engines take leave of their peers, while the lcores still run.
    virtual void wind_down(Driver& driver, Ending ending) = 0;

    /// Once the lcores have stopped.
    virtual void collect(NodeResult& result) = 0;
    virtual void destroy_engines() = 0;

    virtual std::vector<WorkloadReport> workloads(const NodeResult& /*result*/) const { return {}; }
    virtual Tenancy tenancy() const { return {}; }
    virtual std::string shares_csv() const { return {}; }

    /// For standard output.
    virtual std::string report(const NodeResult& result) const = 0;
};

/// The whole of `main`.
int run_daemon(Daemon& daemon, int argc, const char* const* argv);

/// The MTU to ask of a device. The default gives way to the device's most, and any other does not.
inline std::optional<std::uint32_t> demanded_mtu(std::uint32_t mtu) {
    return mtu == dpdk::default_mtu ? std::nullopt : std::optional{mtu};
}

}  // namespace spindrift::apps
