// Declares the keys of a `NodeConfig`.
#include <algorithm>

#include <sched.h>

#include "apps/daemon/node_config.hpp"
#include "common/dpdk/runtime.hpp"

namespace spindrift {

using config::Section;

template <>
struct config::Format<dpdk::DeviceSpec> {
    static std::string expected() {
        return R"(a DPDK device such as "0000:3b:00.0" or "net_tap0,iface=tap0")";
    }

    static dpdk::DeviceSpec read(const Value& value) {
        try {
            dpdk::DeviceSpec spec{Format<std::string>::read(value)};
            for (std::string* path : spec.paths()) {
                *path = value.resolve(*path);
                if (path->find(',') != std::string::npos) {
                    throw BadValue{"DPDK cannot take the comma in " + quote(*path)};
                }
            }
            return spec;
        } catch (const std::invalid_argument& error) {
            throw BadValue{error.what()};
        }
    }

    static Scalar write(const dpdk::DeviceSpec& spec) { return spec.text(); }
};

namespace dpdk {

static void describe(Section& section, Settings& settings) {
    section.key(
        "lcores", settings.lcores, "The CPUs to poll on, with one lcore pinned to each.",
        {.min = 0, .max = CPU_SETSIZE - 1, .unset = "those that ports name, or one lcore on any CPU"});
    section.key(
        "idle", settings.idle,
        "An lcore with nothing to do spins, then yields its CPU, then sleeps for up to 1 ms at a time. "
        "This is the last of those steps that it takes.",
        {.unset = R"("sleep", or "yield" with a PCI device)"});
    section.key("burst", settings.burst, "The most frames that a port receives or sends in one call.",
                {.min = 8, .max = max_burst});
    section.key("shaper_slack", settings.shaper_slack,
                "The link time that a shaped port may make up for in one burst, after its lcore was late.",
                {.min = Duration{}, .max = seconds(1)});
    section.key("hugepages", settings.hugepages, "Whether DPDK's memory is in hugepages.",
                {.unset = "only with a PCI device"});
    section.key("mbufs", settings.mbufs, "The packet buffers, on each NUMA node that has a port.",
                {.min = 1024,
                 .max = 1U << 21,
                 .unset = "what the ports need, and one for each KiB of `switch.buffer` up to 256 MiB"});
    section.key("rx_descriptors", settings.rx_descriptors,
                "The size of each device's RX ring, within its limits.", {.min = 64, .max = 32768});
    section.key("tx_descriptors", settings.tx_descriptors,
                "The same for TX. Frames in it are past the engine's priorities, so keep it shallow.",
                {.min = 64, .max = 32768});

    if (settings.lcores.size() > max_lcores) {
        section.error("lcores", "expected at most " + std::to_string(max_lcores) + " CPUs");
        return;
    }
    for (const std::uint16_t cpu : settings.lcores) {
        if (std::ranges::count(settings.lcores, cpu) > 1) {
            section.error("lcores", "expected each CPU once, got " + std::to_string(cpu) + " again");
        }
    }
}

}  // namespace dpdk

static void describe(Section& section, TrafficClass& traffic_class) {
    section.key("dscp", traffic_class.dscp, "The DSCP of its packets.",
                {.required = true, .min = 0, .max = 63});
    section.key("priority", traffic_class.priority, "The priority that they travel in.",
                {.min = 0, .max = priority_count - 1});
    section.key("lossless", traffic_class.lossless, "Whether PFC protects that priority.");
}

static void describe(Section& section, Loss& loss) {
    section.key("probability", loss.probability, "The chance that each frame is lost.",
                {.required = true, .min = 0, .max = 1});
}

namespace apps {

static void describe(Section& section, NodeConfig::Port& port) {
    section.key("device", port.device, "A PCI address or a virtual device, with its driver's arguments.",
                {.required = true});
    section.key("lcore", port.lcore, "The CPU that polls the port: one of `dpdk.lcores`.",
                {.min = 0, .max = CPU_SETSIZE - 1, .unset = "the lcore with the fewest ports"});
}

static void describe(Section& section, NodeConfig::PortFault& fault) {
    section.kind("kind", fault.effect, "What happens to the frames.");
    section.key("port", fault.port, "The port that it acts on.", {.required = true});
    section.key("direction", fault.direction,
                "Whether it acts on what the port sends or on what it receives.");
    section.key("at", fault.at, "When it begins, from the start of polling.");
    section.key("until", fault.until, "When it ends.", {.unset = "never"});
    if (fault.until && *fault.until <= fault.at) {
        section.error("until", "expected a time after `at`, which is " + config::spell(fault.at));
    }
}

void describe(Section& root, NodeConfig& node) {
    root.key("name", node.name, "The node's name in logs and results, and of its default output folder.",
             {.unset = "the file's stem"});
    root.key("seed", node.seed, "Seeds the faults, and the switch's ECMP hash.");
    root.table("dpdk", node.dpdk, "How the node polls.");
    root.tables("port", node.ports, "What a port is attached to. Each program adds keys of its own.",
                dpdk::Runtime::max_devices());
    root.tables("class", node.classes,
                "The traffic with one DSCP. Other RoCEv2 has priority 3, CNPs 6, and the rest 0.", 64);
    root.tables("fault", node.faults, "A fault between a port's device and the node.", 1024);
}

}  // namespace apps
}  // namespace spindrift
