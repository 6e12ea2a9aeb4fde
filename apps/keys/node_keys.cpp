#include "apps/keys/node_keys.hpp"

#include <algorithm>

#include <sched.h>

#include "apps/keys/node_config.hpp"
#include "common/driver/dpdk/runtime.hpp"
#include "common/scheme/loader.hpp"
#include "rnic_emu/config/registries.hpp"

namespace spindrift {

using config::Section;

dpdk::DeviceSpec config::Format<dpdk::DeviceSpec>::read(const Value& value) {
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

namespace dpdk {

void describe(Section& section, Settings& settings) {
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
                 .unset = "what the ports and PFC headroom need, and one for each KiB of `switch.buffer`"});
    section.key("rx_descriptors", settings.rx_descriptors,
                "The size of each device's RX ring, within its limits.", {.min = 64, .max = 32768});
    section.key("tx_descriptors", settings.tx_descriptors,
                "The same for TX. Frames in it are past the engine's priorities, so keep it shallow.",
                {.min = 64, .max = 32768});
    section.key(
        "tx_ring_bytes", settings.tx_ring_bytes,
        "The most that a NIC's port puts in its TX ring ahead of its rate, for each queue. A pause cannot "
        "recall it, so keep it within the peer's headroom. More lets a busy lcore fill the link.",
        {.min = kibibytes(1), .max = mebibytes(64)});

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

void describe(Section& section, TrafficClass& traffic_class) {
    section.key("dscp", traffic_class.dscp, "The DSCP of its packets.",
                {.required = true, .min = 0, .max = 63});
    section.key("priority", traffic_class.priority, "The priority that they travel in.",
                {.min = 0, .max = priority_count - 1});
    section.key("lossless", traffic_class.lossless, "Whether PFC protects that priority.");
    section.key("recovery", traffic_class.recovery, "How RNICs recover from its losses.",
                {.choices = rnic::recovery::kinds().names(), .unset = "`rnic.recovery`"});
    section.key("congestion_control", traffic_class.congestion_control, "How RNICs slow its QPs down.",
                {.choices = rnic::congestion::kinds().names(), .unset = "`rnic.congestion_control`"});
    section.key("entropy", traffic_class.entropy, "How RNICs spread its packets over paths.",
                {.choices = rnic::entropy::kinds().names(), .unset = "`rnic.entropy`"});
}

constexpr std::string_view chance_help =
    "The chance that it acts on each frame. Only a loss requires it; the other kinds default to 1.";

static void describe(Section& section, Loss& loss) {
    section.key("probability", loss.probability, chance_help, {.required = true, .min = 0, .max = 1});
}

static void describe(Section& section, Corrupt& corrupt) {
    section.key("probability", corrupt.probability, chance_help, {.min = 0, .max = 1});
}

static void describe(Section& section, Duplicate& duplicate) {
    section.key("probability", duplicate.probability, chance_help, {.min = 0, .max = 1});
}

static void describe(Section& section, Delay& delay) {
    section.key("by", delay.by, "How much later a frame arrives. With a `probability` it reorders.",
                {.required = true, .min = Duration{}, .max = seconds(60)});
    section.key("probability", delay.probability, chance_help, {.min = 0, .max = 1});
}

static void describe(Section& /*section*/, Down& /*down*/) {}

static void describe(Section& section, RateChange& change) {
    section.key("rate", change.rate, "The link's rate while the fault lasts.", {.required = true});
}

static void describe(Section& section, Drop& drop) {
    section.key("psn", drop.psn,
                "PSNs as they are on the wire. Each entry loses the next packet that has it.",
                {.min = 0, .max = wire::Psn::mask, .unset = "none"});
    section.key("nth", drop.nth, "Which packets to lose, counted from 1 at `at`.",
                {.min = 1, .unset = "none"});
}

void describe(Section& section, Fault& fault) {
    section.kind("kind", fault.effect, "What happens to the frames or to the link.");
    section.when(!fault.is_link_wide(), R"(kind is not "down" or "rate")", [&] {
        section.key("match", fault.match, "The only packets that it acts on.",
                    {.unset = "every frame, or every RC packet for a drop"});
    });
    section.key("at", fault.at, "When it begins, from time zero.");
    section.key("until", fault.until, "When it ends.", {.unset = "never"});
    if (fault.until && *fault.until <= fault.at) {
        section.error("until", "expected a time after `at`, which is " + config::spell(fault.at));
    }
    if (const auto* drop = std::get_if<Drop>(&fault.effect);
        drop != nullptr && drop->psn.empty() && drop->nth.empty()) {
        section.error("", "expected `psn` or `nth`, to say which packets to drop");
    }
}

namespace apps {

static void describe(Section& section, NodeConfig::Port& port) {
    section.key("device", port.device,
                "A PCI address or a virtual device, with its driver's arguments. The live clock requires it.",
                {.unset = "none"});
    section.key("replay", port.replay,
                "Under `--clock virtual`: a pcap or pcapng file whose frames arrive at their times.",
                {.unset = "nothing arrives"});
    section.key("record", port.record, "Under `--clock virtual`: a pcap file for the frames that leave.",
                {.unset = "they are discarded"});
    section.key("lcore", port.lcore, "The CPU that polls the port: one of `dpdk.lcores`.",
                {.min = 0, .max = CPU_SETSIZE - 1, .unset = "the lcore with the fewest ports"});
    section.key(
        "queues", port.queues,
        "How many lcores serve the port. The first is `lcore`. See [Several cores](../guides/cores.md).",
        {.min = 1,
         .max = max_lanes,
         .unset = "1; an RNIC's ports share out `dpdk.lcores`, unless it has `[multicast]` tables"});
    section.key("speed", port.nic.speed, "Fixes a NIC's link speed.", {.unset = "negotiated"});
    section.key("fec", port.nic.fec, "A NIC's forward error correction.", {.unset = "as it is"});
    section.key("pauses", port.nic.pauses,
                "Who makes and obeys the PFC frames of a NIC's port. With `none` the port is not lossless.",
                {.unset = "the first of these that its driver can do"});
}

static void describe(Section& section, NodeConfig::PortFault& fault) {
    describe(section, static_cast<Fault&>(fault));
    section.key("port", fault.port, "The port that it acts on.", {.required = true});
    section.key("direction", fault.direction,
                "Whether it acts on what the port sends or on what it receives. `down` takes both.");
}

static void describe(Section& section, NodeConfig::Capture& capture) {
    section.key("port", capture.port, "The port whose frames it gets, in both directions.",
                {.required = true});
}

void describe(Section& root, NodeConfig& node) {
    root.key("name", node.name, "The node's name in logs and results, and of its default output folder.",
             {.unset = "the file's stem"});
    scheme::describe_plugins(root, node.plugins);
    root.key("seed", node.seed, "Seeds the faults, and the switch's ECMP hash.");
    root.table("dpdk", node.dpdk, "How the node polls.");
    describe(root, node.operating);
    root.tables("port", node.ports, "What a port is attached to. Each program adds keys of its own.",
                dpdk::Runtime::max_devices());
    root.tables("class", node.classes,
                "The traffic with one DSCP. Other RoCEv2 has priority 3, CNPs 6, and the rest 0.", 64);
    root.tables("fault", node.faults, "A fault between a port's device and the node.", 1024);
    root.tables("capture", node.captures, "Writes NAME.pcap in the output folder.", 64);
}

}  // namespace apps
}  // namespace spindrift
