#include "apps/daemon/workload_keys.hpp"

#include <set>

#include <fmt/core.h>

#include "apps/daemon/dialects.hpp"
#include "apps/daemon/node_config.hpp"
#include "apps/daemon/size_units.hpp"
#include "rnic_emu/api/resources.hpp"

namespace spindrift::apps {

void describe(config::Section& section, WorkloadKeys& workload) {
    section.key("start", workload.start, "When it begins. Its QPs are connected beforehand.");
    section.key("class", workload.traffic_class, "The `[class.NAME]` whose DSCP it uses.",
                {.unset = "DSCP 26"});
    section.key(
        "verify", workload.verify,
        "The receiver compares every byte, and the sender learns the result. Without it, all messages "
        "reuse one buffer, as in perftest.");
    section.key("tenant", workload.tenant, "The `[tenant.NAME]` that it belongs to.",
                {.unset = "the default tenant"});
    section.key("weight", workload.weight, "The share of each of its QPs, against its tenant's other QPs.",
                {.min = 1, .max = rnic::max_weight});
    section.key("latency_sensitive", workload.is_latency_sensitive,
                "Its small messages go first, within the caps of `[rnic.palos]`.");
}

rnic::workload::Settings part_of(const WorkloadKeys& workload, rnic::workload::Settings::Kind kind) {
    return {.name = workload.name,
            .kind = std::move(kind),
            .start = workload.start,
            .traffic_class = workload.traffic_class,
            .tenant = workload.tenant,
            .weight = static_cast<std::int32_t>(workload.weight),
            .is_latency_sensitive = workload.is_latency_sensitive};
}

void describe(config::Section& section, FlowFileKeys& flows) {
    section.key(
        "file", flows.file,
        "The flows: a file of HPCC, ConWeave or ns3-rdma, or CSV with the header "
        "`src,dst,bytes,start_us`. Times count from the earliest flow of all such files, plus `start`.",
        {.required = true});
    section.key("format", flows.format, "The dialect of `file`.",
                {.choices = dialect_names(Dialect::File::flows), .unset = "the one that it fits"});
}

void describe(config::Section& section, PoissonKeys& poisson) {
    section.key("cdf", poisson.cdf,
                "The flow sizes: rows of bytes and a cumulative share, in percent or in fractions.",
                {.required = true});
    section.key("cdf_format", poisson.cdf_format, "The dialect of `cdf`.",
                {.choices = dialect_names(Dialect::File::cdf), .unset = "the one that it fits"});
    section.key("host_load", poisson.host_load, "The payload that each host offers, as a share of its link.",
                {.required = true, .min = 1e-6, .max = 1.0});
    section.key("warmup", poisson.warmup, "For this long, flows are sent but not counted.");
    section.key("duration", poisson.duration, "How long flows arrive after the warm-up.",
                {.required = true, .min = nanoseconds(1)});
}

void describe_messages(config::Section& section, rnic::workload::StreamSettings& stream) {
    constexpr std::uint64_t max_outstanding = 1U << 25;
    section.key("op", stream.op,
                "The operation. With `read`, which a broadcast lacks, the data flows from the peer.");
    section.key("size", stream.size, "The length of each message. Flows, as of `incast`, may be longer.",
                {.max = Bytes{rnic::max_message_length}});
    section.key("count", stream.count,
                "The messages in all, over all its QPs. With `duration` too, the first to be reached ends "
                "the stream.",
                {.min = 1, .unset = "as many as `duration` allows; 1 for a broadcast"});
    section.key(
        "duration", stream.duration,
        "How long it sends: a stream from its first post, and `poisson`, which requires it, after its "
        "warm-up. A stream's messages that have not begun by then are taken back.",
        {.min = nanoseconds(1), .unset = "until `count` is reached"});
    section.key("qps", stream.qps, "The queue pairs that share the messages.",
                {.min = 1, .max = rnic::limits::queue_pairs});
    section.key("depth", stream.depth, "The outstanding messages on each QP.",
                {.min = 1, .max = rnic::limits::work_requests});
    if (!stream.count && !stream.duration) {
        section.error("", "expected `count` or `duration`");
    }
    if (std::uint64_t{stream.qps} * stream.depth > max_outstanding) {
        section.error("depth",
                      "expected `qps` times `depth` to be at most " + std::to_string(max_outstanding));
    }
}

void describe(config::Section& section, BroadcastKeys& broadcast) {
    using rnic::workload::Op;
    rnic::workload::BroadcastSettings& settings = broadcast.settings;
    section.key("op", settings.op, "The operation.", {.choices = {Op::write, Op::send}});
    section.key("size", settings.size, "The length of each message.",
                {.max = Bytes{rnic::max_message_length}});
    section.key("count", settings.count, "The messages.", {.min = 1});
    section.key("depth", settings.depth, "The outstanding messages.",
                {.min = 1, .max = rnic::limits::work_requests});
    section.key(
        "algorithm", settings.algorithm,
        "One QP whose packets the switches copy, a QP to each receiver, a pipelined chain in the order of "
        "`to`, or a binomial tree. Each ignores the keys of the others.");
    section.key("multicast", broadcast.multicast,
                "The `[multicast.NAME]` that it sends to, whose other members are its receivers.",
                {.unset = "it registers a group"});
    section.key("slices", settings.slices, "How many pieces a chain cuts a message into.",
                {.min = 1, .max = 1U << 20, .unset = "as many as make it fastest on an idle fabric"});
    section.key("group_address", settings.group_address,
                "The address of the group that it registers, in the switches' `cepheus.prefix`. IPv6 members "
                "need it.",
                {.unset = "one in 198.19.0.0/16, or in a scenario's `switch.cepheus.prefix`"});
    section.key("fallback", settings.fallback,
                "Whether a multicast goes on by unicast if its group cannot be registered, or fails.");
    section.key("fallback_below", settings.fallback_below,
                "A multicast also falls back if its goodput is below this.",
                {.unset = "any goodput will do"});
    if (broadcast.multicast) {
        section.no_effect("group_address", "with `multicast`, whose group has an address");
    }
    if (settings.algorithm != rnic::workload::Algorithm::chain) {
        section.no_effect("slices", R"(unless algorithm = "chain")");
    }
    if (!settings.fallback) {
        section.no_effect("fallback_below", "while fallback = false");
    }
}

rnic::workload::BroadcastSettings load_broadcast(const WorkloadKeys& workload, const BroadcastKeys& keys,
                                                 std::span<const wire::IpAddress> root,
                                                 std::vector<wire::IpAddress> to,
                                                 std::span<const MulticastGroup> groups,
                                                 config::Document& document) {
    const auto refuse = [&](std::string_view key, const std::string& why) {
        document.error({"workload", workload.name, key}, why);
    };
    rnic::workload::BroadcastSettings settings = keys.settings;
    settings.verify = workload.verify;
    if (to.size() >= max_group_members) {
        refuse("to", fmt::format("a broadcast has at most {} receivers, and this has {}",
                                 max_group_members - 1, to.size()));
    }
    std::set<wire::IpAddress> receivers;
    for (const wire::IpAddress& receiver : to) {
        if (!receivers.insert(receiver).second) {
            refuse("to", to_string(receiver) + " is listed twice");
        }
    }
    if (keys.multicast) {
        std::vector<std::string_view> names(groups.size());
        std::ranges::transform(groups, names.begin(), &MulticastGroup::name);
        const MulticastGroup& group = groups[find_named(*keys.multicast, names, "multicast", document,
                                                        {"workload", workload.name, "multicast"})];
        std::vector<wire::IpAddress> others;
        for (const GroupMember& member : group.members) {
            if (std::ranges::count(root, member.address) == 0) {
                others.push_back(member.address);
            }
        }
        if (others.size() + 1 != group.members.size()) {
            refuse("multicast", fmt::format("the sender must be one of the members of group {}",
                                            config::quote(group.name)));
        }
        if (to.empty()) {
            to = std::move(others);
        } else if (receivers != std::set(others.begin(), others.end())) {
            refuse("to", fmt::format("expected the other members of group {}, or leave it out",
                                     config::quote(group.name)));
        }
        settings.group_address.reset();
        if (settings.algorithm == rnic::workload::Algorithm::multicast) {
            settings.declared = group;
        }
    }
    if (const auto& address = settings.group_address; address && !to.empty()) {
        if (address->is_multicast() || address->is_unspecified() || address->is_v4() != to.front().is_v4()) {
            refuse("group_address", "expected a unicast address of its members' IP version");
        }
        if (receivers.contains(*address) || std::ranges::count(root, *address) > 0) {
            refuse("group_address", "this is a member's address");
        }
        if (const auto group = std::ranges::find(groups, *address, &MulticastGroup::address);
            group != groups.end()) {
            refuse("group_address", fmt::format("group {} is declared with it; name that in `multicast`",
                                                config::quote(group->name)));
        }
    }
    settings.to = std::move(to);
    return settings;
}

std::optional<wire::IpAddress> group_address_of(const rnic::workload::Settings& workload) {
    const auto* broadcast = std::get_if<rnic::workload::BroadcastSettings>(&workload.kind);
    if (broadcast == nullptr || broadcast->algorithm != rnic::workload::Algorithm::multicast) {
        return std::nullopt;
    }
    return broadcast->declared ? broadcast->declared->address : broadcast->group_address;
}

void GroupUsers::add(const rnic::workload::Settings& workload, const config::Document& document) {
    const auto address = group_address_of(workload);
    if (!address) {
        return;
    }
    if (const auto [user, is_new] = users_.emplace(*address, workload.name); !is_new) {
        const bool is_declared =
            std::get<rnic::workload::BroadcastSettings>(workload.kind).declared.has_value();
        document.error({"workload", workload.name, is_declared ? "multicast" : "group_address"},
                       fmt::format("workload {} already sends to this group", config::quote(user->second)));
    }
}

void check_class(const WorkloadKeys& workload, std::span<const TrafficClass> classes,
                 const config::Document& document) {
    if (workload.traffic_class) {
        std::vector<std::string_view> names(classes.size());
        std::ranges::transform(classes, names.begin(), &TrafficClass::name);
        find_named(*workload.traffic_class, names, "class", document, {"workload", workload.name, "class"});
    }
}

void check_message_count(const WorkloadKeys& workload, double messages, const config::Document& document) {
    if (messages > max_messages) {
        document.error(
            {"workload", workload.name},
            fmt::format("it would have {:.0f} messages, and the most is {}", messages, max_messages));
    }
}

FlowFile load_flows(const WorkloadKeys& workload, const FlowFileKeys& keys, const HostReader& host_in,
                    std::span<const TrafficClass> classes, config::Document& document) {
    FlowFile file = read_flows(config::TextLines::from_file(keys.file, max_flow_file_size), keys.format,
                               host_in, document.remarks());
    const auto chosen = std::ranges::find(classes, workload.traffic_class, &TrafficClass::name);
    const unsigned priority =
        PriorityMap{classes}.of(chosen != classes.end() ? chosen->dscp : default_roce_dscp, true);
    if ((file.priorities & ~(1U << priority)) != 0) {
        document.warning({"workload", workload.name, "file"},
                         fmt::format("its priority column has no effect: all its flows get priority {}. For "
                                     "another, give them a workload with a `class`",
                                     priority));
    }
    return file;
}

void FlowFileOrigin::shift(rnic::workload::Settings& part) const {
    for (rnic::workload::PlannedFlow& flow : std::get<rnic::workload::FlowListSettings>(part.kind).flows) {
        flow.due = flow.due - earliest_;
    }
}

rnic::workload::PoissonSettings load_poisson(const WorkloadKeys& workload, const PoissonKeys& keys,
                                             config::Document& document) {
    return {.sizes = std::make_shared<const rnic::workload::SizeDistribution>(
                read_cdf(cdf_lines(keys.cdf, max_cdf_file_size), keys.cdf_format, document.remarks())),
            .warmup = keys.warmup,
            .duration = keys.duration,
            .verify = workload.verify};
}

double flows_per_second(const PoissonKeys& keys, double mean_bytes, Rate link) {
    return keys.host_load * static_cast<double>(link.bits_per_second) / 8 / mean_bytes;
}

}  // namespace spindrift::apps
