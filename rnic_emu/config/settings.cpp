#include "rnic_emu/config/settings.hpp"

#include <algorithm>
#include <bit>

#include "common/config/section.hpp"
#include "common/net/priority_arbiter.hpp"
#include "common/net/telemetry.hpp"
#include "common/wire/icmp.hpp"
#include "rnic_emu/api/resources.hpp"

namespace spindrift::rnic {
namespace {

bool is_on_link(const PortSettings& port, const wire::IpAddress& address) {
    return wire::is_link_local(address) ||
           std::ranges::any_of(port.addresses,
                               [&](const wire::IpPrefix& own) { return own.contains(address); });
}

void check_addresses(config::Section& section, const PortSettings& port) {
    for (const wire::IpPrefix& own : port.addresses) {
        if (own.address.is_multicast() || own.address.is_unspecified()) {
            section.error("address", "expected a unicast address, found " + to_string(own));
        }
    }
    for (const wire::IpAddress& gateway : port.gateways) {
        if (!is_on_link(port, gateway)) {
            section.error("gateway", to_string(gateway) + " is in none of the port's subnets");
        }
        if (std::ranges::count(port.addresses, gateway, &wire::IpPrefix::address) > 0) {
            section.error("gateway", to_string(gateway) + " is the port's own address");
        }
        if (std::ranges::count(port.gateways, gateway.is_v4(), &wire::IpAddress::is_v4) > 1) {
            section.error("gateway", "expected at most one for IPv4 and one for IPv6");
        }
    }
}

}  // namespace

std::uint32_t Settings::packets_per_round_trip(Rate line_rate) const {
    const std::uint64_t packets =
        line_rate.bytes_in(round_trip.value_or(software_round_trip)).count / path_mtu + 1;
    return static_cast<std::uint32_t>(std::min<std::uint64_t>(packets, max_reorder_packets));
}

/// One QP gets half, and a lost resend keeps a hole open for three round trips.
std::uint32_t Settings::reorder_capacity(Rate line_rate) const {
    return reorder_packets.value_or(
        std::clamp(packets_per_round_trip(line_rate) * 8, 8192U, max_reorder_packets));
}

std::vector<Profile> Settings::profiles(std::span<const TrafficClass> classes) const {
    const TrafficClass plain;
    std::vector<Profile> all;
    for (std::size_t index = 0; index <= classes.size(); ++index) {
        const TrafficClass& own = index > 0 ? classes[index - 1] : plain;
        Profile& profile = all.emplace_back(
            Profile{index > 0 ? &own : nullptr,
                    &congestion::kinds()[own.congestion_control.value_or(congestion_control)],
                    &rnic::entropy::kinds()[own.entropy.value_or(entropy)],
                    &rnic::recovery::kinds()[own.recovery.value_or(recovery)],
                    std::ranges::count(trimmed_priorities, own.priority) > 0, ack_dscp});
        if (!ack_dscp && (profile.control->needs.prompt_feedback || profile.is_trimmed)) {
            profile.ack_dscp = wire::cnp_dscp;
        }
    }
    return all;
}

std::uint32_t Settings::extension_length(std::span<const TrafficClass> classes) const {
    const auto has_telemetry = [](const Profile& profile) { return profile.control->needs.telemetry; };
    return std::ranges::any_of(profiles(classes), has_telemetry) ? sizeof(wire::Telemetry) : 0;
}

bool Settings::is_selective(std::span<const TrafficClass> classes) const {
    return std::ranges::any_of(profiles(classes), &Profile::is_selective);
}

bool Settings::needs_round_trip(std::span<const TrafficClass> classes) const {
    return is_selective(classes) || std::ranges::any_of(profiles(classes), &Profile::needs_receipts);
}

bool Settings::may_stall() const {
    return host_rate || on_chip_memory ||
           std::ranges::any_of(rnic::recovery::kinds().all(), [&](const rnic::recovery::Kind& kind) {
               return kind.reads_host != nullptr && kind.reads_host(schemes);
           });
}

Counts all_scheme_counts() {
    Counts counts = congestion::kinds().counts();
    merge_counts(counts, entropy::kinds().counts());
    merge_counts(counts, recovery::kinds().counts());
    merge_counts(counts, scheduler::kinds().counts());
    return counts;
}

std::uint32_t Settings::packets_kept(std::span<const TrafficClass> classes, Rate line_rate) const {
    constexpr std::uint64_t small_packet = 128;
    return (may_stall() ? static_cast<std::uint32_t>(receive_buffer.count / small_packet) : 0) +
           (is_selective(classes) ? reorder_capacity(line_rate) : 0);
}

std::optional<wire::IpAddress> PortSettings::next_hop(const wire::IpAddress& destination) const {
    if (is_on_link(*this, destination)) {
        return destination;
    }
    const auto gateway = std::ranges::find(gateways, destination.is_v4(), &wire::IpAddress::is_v4);
    return gateway != gateways.end() ? std::optional{*gateway} : std::nullopt;
}

std::uint32_t PortSettings::max_path_mtu(const wire::IpAddress& destination) const {
    // Linux allows 80 bytes for headers. A WRITE with immediate over IPv6 needs four more.
    const std::uint32_t headers = (destination.is_v4() ? 80 : 84) + extension_length;
    return mtu < 256 + headers ? 0 : std::min(std::bit_floor(mtu - headers), 4096U);
}

static void describe(config::Section& section, PfcSettings& pfc) {
    section.key("enabled", pfc.enabled, "Whether the RNIC obeys pauses, and sends them.");
    section.when(pfc.enabled, "enabled = true", [&] {
        section.key("watchdog", pfc.watchdog,
                    "A priority that stays paused for this long ignores pauses for as long again. \"0s\" "
                    "turns it off.",
                    {.unset = "100 ms, and more below 100 Gb/s"});
    });
}

static void describe_recovery(config::Section& section, Settings& settings) {
    section.key("recovery", settings.recovery,
                "How QPs recover from a loss. Both ends must choose the same. Where hosts spray or switches "
                "trim, the default is the scheme that waits for late packets. Where a scenario's switches "
                "spray, it is `nic-sr`.",
                {.choices = recovery::kinds().names()});
    section.key(
        "round_trip", settings.round_trip,
        "The longest round trip without queues. With the line rate it gives the BDP, which sizes "
        "bitmaps, pools and windows.",
        {.min = nanoseconds(1), .max = seconds(1), .unset = "the topology's; 100us under the live clock"});
    section.key(
        "reorder_packets", settings.reorder_packets,
        "The early packets that may wait in host memory until their place is known. One QP gets half.",
        {.min = 0,
         .max = Settings::max_reorder_packets,
         .unset = "eight BDPs, and at least 8192; 65536 in a scenario under the virtual clock"});
    section.key("on_chip_memory", settings.on_chip_memory,
                "The budget for QP contexts and recovery state. Touching a QP that does not fit costs "
                "`pcie_round_trip`.",
                {.min = kibibytes(1), .max = mebibytes(4096), .unset = "no limit"});
    section.key("qp_context", settings.qp_context,
                "What each QP takes of that budget beside its recovery state.",
                {.min = Bytes{1}, .max = kibibytes(64)});
    section.key("pcie_round_trip", settings.pcie_round_trip,
                "How long a read from host memory stalls a pipeline.",
                {.min = Duration{}, .max = milliseconds(1)});
}

void describe(config::Section& section, Settings& settings) {
    section.key(
        "path_mtu", settings.path_mtu,
        "The payload of a full packet, for the QPs that this RNIC connects. The port's MTU must be 80 "
        "bytes more, or 84 for IPv6. Telemetry takes another 44.",
        {.choices = {256, 512, 1024, 2048, 4096}});
    section.key("ack_every", settings.ack_every,
                "The most packets that one ACK covers; at least 16 for a QP with receipts. An ACK also goes "
                "out after any burst that asks for one.",
                {.min = 1, .max = 65536});
    section.key(
        "ack_dscp", settings.ack_dscp,
        "The DSCP of ACKs, NAKs and receipts; 48 lets them pass queued data, as CNPs do. A QP that has "
        "served a READ or an atomic keeps them in its own class, behind the responses.",
        {.min = 0,
         .max = 63,
         .unset =
             "that of the QP, or 48 where [its scheme needs that](../explanations/transports.md#defaults)"});
    section.key("window", settings.window,
                "The most packets that a QP has unacknowledged; 0 for no limit. One READ may be longer.",
                {.min = 0, .max = Psn::half_space});
    section.key(
        "ack_timeout", settings.ack_timeout,
        "How long a QP waits for an answer before it resends. Retries wait twice, then four times as long. "
        "Unless it is set, it grows to the time that a workload's READs can wait for their turn, and a "
        "scenario has [a rule of its own](../explanations/fabric.md#the-ack-timeout).",
        {.min = microseconds(1), .max = seconds(60)});
    section.key("retry_count", settings.retry_count, "The resends without progress after which a QP fails.",
                {.min = 0, .max = 7});
    section.key("read_depth", settings.read_depth, "The READs and atomics that a QP has in flight at most.",
                {.min = 1, .max = limits::reads});
    section.key("first_psn", settings.first_psn,
                "The PSN that its peers' packets start at, on each QP that CM connects.",
                {.min = 0, .max = Psn::mask, .unset = "random"});
    section.key("connect_timeout", settings.connect_timeout,
                "How long a workload waits for its peer to answer.",
                {.min = microseconds(1), .max = seconds(24 * 3600)});
    section.key("serve", settings.serve,
                "The peers whose workloads it takes part in; `[]` for none. It has no bearing on verbs "
                "programs.");
    section.key("serve_memory", settings.serve_memory,
                "The most that the QPs of those workloads hold together. Further ones are refused.",
                {.min = kibibytes(64), .max = mebibytes(1U << 20)});
    section.key("congestion_control", settings.congestion_control,
                "How QPs slow down when the fabric is congested. Both ends must choose the same.",
                {.choices = congestion::kinds().names()});
    section.key("entropy", settings.entropy,
                "How QPs choose their packets' UDP source ports, and so their paths through ECMP switches.",
                {.choices = entropy::kinds().names()});
    section.key("trimmed_priorities", settings.trimmed_priorities,
                "The priorities in which the switches trim. Their QPs ask for receipts under any scheme, and "
                "leave it to those to show a loss.",
                {.min = 0, .max = priority_count - 1, .unset = "none; a scenario follows `switch.trim`"});
    section.key(
        "receipt_timeout", settings.receipt_timeout,
        "In those priorities, a packet that has had no receipt for this long counts as lost. Elsewhere that "
        "takes the ACK timeout.",
        {.min = microseconds(1),
         .max = seconds(60),
         .unset = "the ACK timeout; in a virtual scenario that trims, a round trip and six full queues"});
    section.key("scheduler", settings.scheduler, "How the QPs of one priority share the port.",
                {.choices = scheduler::kinds().names()});
    section.key(
        "priority_weights", settings.priority_weights,
        "Eight weights, for priorities 0 to 7. Those with 0 are strict and go first, the highest before the "
        "others; the rest share what is left.",
        {.min = 0, .max = PriorityArbiter::max_weight, .unset = "all strict"});
    section.key(
        "host_rate", settings.host_rate,
        "How fast the host takes packets. Below the line rate it is a slow receiver, which sends pauses.",
        {.unset = "no limit"});
    describe_recovery(section, settings);
    section.when(settings.may_stall(), "host_rate, on_chip_memory or bitmaps in the host", [&] {
        section.key(
            "receive_buffer", settings.receive_buffer,
            "What may wait for the host in each priority. Beyond it a lossless one is paused, and any other "
            "drops.",
            {.min = kibibytes(16), .max = mebibytes(64)});
    });
    section.table("pfc", settings.pfc, "Priority flow control for the lossless priorities.");
    congestion::kinds().describe_tables(section, settings.schemes);
    entropy::kinds().describe_tables(section, settings.schemes);
    recovery::kinds().describe_tables(section, settings.schemes);
    scheduler::kinds().describe_tables(section, settings.schemes);
    if (!settings.priority_weights.empty() && settings.priority_weights.size() != priority_count) {
        section.error("priority_weights", "expected eight weights, one for each priority");
    }
}

void describe(config::Section& section, TenantSettings& tenant) {
    section.key("weight", tenant.weight,
                "Its share of each RNIC's payload bytes, against the other tenants'.",
                {.min = 1, .max = max_weight});
    section.key("rate_limit", tenant.rate_limit, "The most payload that it sends from each RNIC.",
                {.min = min_rate_limit, .unset = "no limit"});
}

void describe(config::Section& section, PortSettings& port) {
    section.key("address", port.addresses, "The RNIC's addresses with their subnets, IPv4 or IPv6.",
                {.required = true});
    section.key("gateway", port.gateways, "The router for other subnets, one for each IP version.",
                {.unset = "none"});
    section.key("vlan", port.vlan, "Tags what the RNIC sends, which then hears only this VLAN.",
                {.min = 1, .max = 4094, .unset = "untagged"});
    check_addresses(section, port);
}

}  // namespace spindrift::rnic
