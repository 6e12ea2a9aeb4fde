#include "apps/daemon/workload_keys.hpp"

#include <fmt/core.h>

#include "apps/daemon/node_config.hpp"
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
}

void describe(config::Section& section, FlowFileKeys& flows) {
    section.key("file", flows.file,
                "The flows: HPCC's six columns, ConWeave's five, or CSV with the header "
                "`src,dst,bytes,start_us`. The first is due at `start`.",
                {.required = true});
}

void describe(config::Section& section, PoissonKeys& poisson) {
    section.key("cdf", poisson.cdf,
                "The flow sizes: rows of bytes and a cumulative share, in percent or in fractions.",
                {.required = true});
    section.key("host_load", poisson.host_load, "The payload that each host offers, as a share of its link.",
                {.required = true, .min = 1e-6, .max = 1.0});
    section.key("warmup", poisson.warmup, "For this long, flows are sent but not counted.");
    section.key("duration", poisson.duration, "How long flows arrive after the warm-up.",
                {.required = true, .min = nanoseconds(1)});
}

void describe_messages(config::Section& section, rnic::workload::StreamSettings& stream) {
    constexpr std::uint64_t max_outstanding = 1U << 25;
    section.key("op", stream.op, "The operation. With `read` the data flows from the peer.");
    section.key("size", stream.size, "The length of each message.", {.max = Bytes{rnic::max_message_length}});
    section.key("count", stream.count,
                "The messages in all, over all its QPs. With `duration` too, the first to be reached ends "
                "the stream.",
                {.min = 1, .unset = "as many as `duration` allows"});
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
    FlowFile file = read_flows(config::TextLines::from_file(keys.file, max_flow_file_size), host_in);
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

rnic::workload::PoissonSettings load_poisson(const WorkloadKeys& workload, const PoissonKeys& keys) {
    return {.sizes = std::make_shared<const rnic::workload::SizeDistribution>(
                read_cdf(config::TextLines::from_file(keys.cdf, max_cdf_file_size))),
            .warmup = keys.warmup,
            .duration = keys.duration,
            .verify = workload.verify};
}

double flows_per_second(const PoissonKeys& keys, double mean_bytes, Rate link) {
    return keys.host_load * static_cast<double>(link.bits_per_second) / 8 / mean_bytes;
}

}  // namespace spindrift::apps
