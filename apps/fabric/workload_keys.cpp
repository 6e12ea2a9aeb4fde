// The keys of a scenario's `[workload.NAME]`.
#include "apps/fabric/workloads.hpp"

namespace spindrift::apps {
namespace {

// The reference shows a key once, so these speak for every kind that has it.
constexpr std::string_view from_help =
    "The host that posts the messages. For `incast`, a list of hosts, or if left out all the others.";
constexpr std::string_view to_help =
    "The host that they go to. For `broadcast`, a list of hosts, or if left out the other members of its "
    "`multicast` group, or all the others.";

void describe_size(config::Section& section, Bytes& size) {
    section.key("size", size, "The length of each message.", {.max = Bytes{rnic::workload::max_flow_length}});
}

}  // namespace

static void describe(config::Section& section, StreamKeys& stream) {
    section.key("from", stream.from, from_help, {.required = true});
    section.key("to", stream.to, to_help, {.required = true});
    describe_messages(section, stream.messages);
}

static void describe(config::Section& section, IncastKeys& incast) {
    section.key("from", incast.from, from_help, {.unset = "every other host"});
    section.key("to", incast.to, to_help, {.required = true});
    describe_size(section, incast.size);
}

static void describe(config::Section& section, PermutationKeys& permutation) {
    describe_size(section, permutation.size);
}

static void describe(config::Section& section, CollectiveKeys& collective) {
    section.key("size", collective.size, "The length of each member's buffer.");
    section.key("groups", collective.groups,
                "Group g is the hosts whose number mod `groups` is g. All groups run at once, and `size` is "
                "each member's whole buffer.",
                {.min = 1});
}

static void describe(config::Section& section, HostBroadcastKeys& broadcast) {
    section.key("from", broadcast.from, from_help, {.required = true});
    section.key("to", broadcast.to, to_help, {.unset = "by `members` or `multicast`, or every other host"});
    section.key("members", broadcast.members,
                "In place of `to`: this many hosts, `from` among them, spread evenly over the host numbers.",
                {.min = 2, .max = max_group_members, .unset = "by `to`"});
    describe(section, static_cast<BroadcastKeys&>(broadcast));
    if (broadcast.members && !broadcast.to.empty()) {
        section.error("members", "expected either `members` or `to`");
    }
    if (section.is_set("to") && broadcast.to.empty() && !broadcast.members && !broadcast.multicast) {
        section.error("to", "expected at least one host; leave it out for every other host");
    }
}

void describe(config::Section& section, ScenarioWorkload& workload) {
    section.kind("kind", workload.kind, "What it sends.");
    describe(section, static_cast<WorkloadKeys&>(workload));
}

std::vector<std::filesystem::path> input_files(std::span<const ScenarioWorkload> workloads) {
    std::vector<std::filesystem::path> files;
    for (const ScenarioWorkload& workload : workloads) {
        if (const auto* flows = std::get_if<FlowFileKeys>(&workload.kind)) {
            files.push_back(flows->file);
        } else if (const auto* poisson = std::get_if<PoissonKeys>(&workload.kind)) {
            files.push_back(poisson->cdf);
        }
    }
    return files;
}

}  // namespace spindrift::apps
