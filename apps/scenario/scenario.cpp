#include "apps/scenario/scenario.hpp"

#include "apps/host/policy_keys.hpp"
#include "apps/keys/node_keys.hpp"
#include "common/scheme/loader.hpp"

template <>
struct spindrift::config::Format<spindrift::apps::Scenario::HostName> {
    using HostName = apps::Scenario::HostName;

    static std::string expected() { return "a host's number or IP address"; }
    static HostName read(const Value& value) {
        if (std::holds_alternative<std::string>(value.scalar)) {
            return Format<wire::IpAddress>::read(value);
        }
        return Format<std::uint32_t>::read(value);
    }
    static Scalar write(const HostName& host) {
        return std::visit([]<typename T>(const T& name) { return Format<T>::write(name); }, host);
    }
};

namespace spindrift::apps {

using config::Section;

static void describe(Section& section, Scenario::LinkFault& fault) {
    describe(section, static_cast<Fault&>(fault));
    describe(section, fault.links);
}

static void describe(Section& section, Scenario::LinkCapture& capture) {
    describe(section, capture.links);
}

static void describe(Section& section, Scenario::Attachment& attachment) {
    section.key("host", attachment.host, "The host whose place it takes.", {.required = true});
    section.key("device", attachment.device,
                "A PCI address or a virtual device, with its driver's arguments.", {.required = true});
    section.key("address", attachment.address, "The IPv4 address and subnet that the machine behind it uses.",
                {.unset = "that host's, which `--check` prints"});
    section.key("gateway", attachment.gateway, "The router address that it expects of its leaf.",
                {.unset = "the leaf's own"});
    if (attachment.address && !attachment.address->address.is_v4()) {
        section.error("address", "expected an IPv4 address, as the rest of the fabric has");
    }
    if (attachment.gateway && !(attachment.address && attachment.address->contains(*attachment.gateway))) {
        section.error("gateway", "expected an address in the subnet of `address`");
    }
}

static void describe(Section& section, Scenario::Member& member) {
    section.key("host", member.host, "The host's number.", {.unset = "by `address`"});
    section.key("address", member.address, "In place of `host`.", {.unset = "by `host`"});
    switching::describe_queue_pair(section, member.queue_pair);
    if (member.host.has_value() == member.address.has_value()) {
        section.error("", "expected either `host` or `address`");
    }
}

static void describe(Section& section, Scenario::Group& group) {
    switching::describe_identity(section, group);
    section.table_list("members", group.listed, switching::members_help, 2, max_group_members);
}

void describe_own_keys(Section& root, Scenario& scenario) {
    root.key("name", scenario.name, "The name of the run, and of its default output folder.",
             {.unset = "the file's stem"});
    scheme::describe_plugins(root, scenario.plugins);
    root.key("seed", scenario.seed, "Seeds the workloads, the faults, ECN marking and the ECMP hashes.");
    root.key(
        "payload", scenario.payload,
        "Whether packets carry data that is checked, or only their headers and their length. Large runs need "
        "the latter, which is for the virtual clock.");
    root.key("connect", scenario.connect,
             "Whether QPs are connected in no time, beside the fabric, or by CM messages that cross it.",
             {.unset = R"("out-of-band" under the virtual clock, and "cm" under the live one)"});
    root.key("like", scenario.like,
             "Gives the class of ACKs, the rate of CNPs and the ACK timeout [that simulator's "
             "defaults](../guides/ns-3.md).",
             {.unset = "as a RoCEv2 NIC has them"});
    if (root.is_set("like")) {
        scenario.rnic.ack_dscp = 48;
        scenario.rnic.ack_timeout = milliseconds(4);
    }
    root.table("series", "series.csv and shares.csv.")
        .key("interval", scenario.series_interval,
             "The time between samples. It doubles as often as a long run needs.",
             {.min = nanoseconds(100),
              .max = seconds(3600),
              .unset = "10us at 100Gbps, and more for a stream of over 500 QPs; at least 10ms when live"});
    root.table("topology", scenario.topology, "The hosts, the switches and their links.");
    root.tables("workload", scenario.workloads, "Traffic.", max_workloads);
    root.tables(
        "multicast", scenario.groups,
        "A multicast group that needs no registration. Its tree follows the routes from its first member.",
        switching::CepheusSettings::most_groups);
    root.tables("fault", scenario.faults, "A fault on the links that lead from `from` to `to`.", 1024);
    root.tables("capture", scenario.captures, "Both directions of these links, written to NAME.pcap.", 256);
    root.tables("attach", scenario.attachments, "A real device in the place of a host, under the live clock.",
                32);
}

void describe(Section& root, Scenario& scenario) {
    describe_own_keys(root, scenario);
    Section switches = root.table("switch", "Every switch.");
    describe_shared(switches, scenario.switches);
    root.table("rnic", scenario.rnic, "Every host's RNIC.");
    describe_policy(root, scenario.rnic, scenario.changes);
    root.table("dpdk", scenario.dpdk, "How the live clock polls.");
    describe(root, scenario.operating);
    root.tables("class", scenario.classes, "The traffic with one DSCP.", 64);
    root.tables("class", scenario.class_options, "", 64);
}

}  // namespace spindrift::apps
