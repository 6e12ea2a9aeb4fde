#include "rnic_emu/workload/settings.hpp"

#include "common/config/section.hpp"
#include "rnic_emu/api/resources.hpp"

namespace spindrift::rnic::workload {

void describe(config::Section& section, StreamSettings& stream) {
    constexpr std::uint64_t max_outstanding = 1U << 25;
    section.key("to", stream.to, "The peer RNIC.", {.required = true});
    section.key("op", stream.op, "The operation. With `read` the data flows from the peer.");
    section.key("size", stream.size, "The length of each message.", {.max = Bytes{max_message_length}});
    section.key("count", stream.count,
                "The messages in all, over all its QPs. With `duration` too, the first to be reached ends "
                "the stream.",
                {.min = 1, .unset = "as many as `duration` allows"});
    section.key(
        "duration", stream.duration,
        "How long it sends, from its first post. Messages that have not begun by then are taken back.",
        {.min = nanoseconds(1), .unset = "until `count` is reached"});
    section.key("qps", stream.qps, "The queue pairs that share the messages.",
                {.min = 1, .max = limits::queue_pairs});
    section.key("depth", stream.depth, "The outstanding messages on each QP.",
                {.min = 1, .max = limits::work_requests});
    section.key(
        "verify", stream.verify,
        "The receiver compares every byte, and the sender learns the result. Without it, all messages "
        "reuse one buffer, as in perftest.");
    if (!stream.count && !stream.duration) {
        section.error("", "expected `count` or `duration`");
    }
    if (std::uint64_t{stream.qps} * stream.depth > max_outstanding) {
        section.error("depth",
                      "expected `qps` times `depth` to be at most " + std::to_string(max_outstanding));
    }
}

void describe(config::Section& section, Settings& workload) {
    section.kind("kind", workload.kind, "What it sends.");
    section.key("start", workload.start, "When it begins. Its QPs are connected beforehand.");
    section.key("class", workload.traffic_class, "The `[class.NAME]` whose DSCP it uses.",
                {.unset = "DSCP 26"});
}

}  // namespace spindrift::rnic::workload
