#include "apps/workload/kinds/stream/kind.hpp"

#include "apps/workload/kinds/stream/stream.hpp"

namespace spindrift::apps::workload {

namespace {

void describe_messages(config::Section& section, StreamSettings& stream) {
    constexpr std::uint64_t max_outstanding = 1U << 25;
    section.key("op", stream.op,
                "The operation. With `read`, which a broadcast lacks, the data flows from the peer.");
    section.key("size", stream.size, "The length of each message. Flows, as of `incast`, may be longer.",
                {.max = Bytes{rnic::max_message_length}});
    section.key("count", stream.count, count_help,

                {.min = 1, .unset = "as many as `duration` allows; 1 for a broadcast"});
    section.key(
        "duration", stream.duration,
        "How long it sends: a stream from its first post, and `poisson`, which requires it, after its "
        "warm-up. A stream's messages that have not begun by then are taken back.",
        {.min = nanoseconds(1), .unset = "until `count` is reached"});
    section.key("qps", stream.qps, qps_help, {.min = 1, .max = rnic::limits::queue_pairs});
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

}  // namespace

std::unique_ptr<Workload> StreamSettings::start(const Workload::Context& context) const {
    return std::make_unique<Stream>(context, *this);
}

std::vector<Part> StreamSettings::split(std::size_t most) const {
    std::vector<Part> parts;
    StreamSettings rest = *this;
    for (std::uint64_t left = std::min({std::uint64_t{most}, std::uint64_t{qps}, count.value_or(most)});
         left > 0; --left) {
        StreamSettings part = rest;
        part.qps = static_cast<std::uint32_t>(rest.qps / left);
        if (count) {
            // Each QP has as many messages, and each part at least one.
            part.count = std::clamp<std::uint64_t>(
                static_cast<std::uint64_t>(__uint128_t{*rest.count} * part.qps / rest.qps), 1,
                *rest.count - left + 1);
            *rest.count -= *part.count;
        }
        rest.qps -= part.qps;
        parts.emplace_back(part);
    }
    return parts;
}

void StreamKind::describe(config::Section& section) {
    section.key("from", from, from_help, {.required = true});
    section.key("to", to, to_help, {.required = true});
    describe_messages(section, settings);
}

void StreamKind::plan(ScenarioSite& site) const {
    site.check_pair(from, to);
    StreamSettings part = settings;
    part.to = site.hosts[site.host_numbered(to)].address;
    part.verify = site.workload().verify;
    site.give(site.host_numbered(from), part);
}

void StreamKind::InDaemon::describe(config::Section& section) {
    section.key("to", settings.to, peer_help, {.required = true});
    describe_messages(section, settings);
}

void StreamKind::InDaemon::plan(DaemonSite& site) const {
    site.check_destination(settings.to);
    StreamSettings part = settings;
    part.verify = site.workload().verify;
    site.give(0, part);
}

}  // namespace spindrift::apps::workload
