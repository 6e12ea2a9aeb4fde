#include "apps/workload/keys.hpp"

#include "apps/workload/kind.hpp"

namespace spindrift::apps {

namespace {

template <typename Where>
void describe_kind(config::Section& section, WorkloadKeys& keys,
                   workload::Form<Where> workload::Kind::* form) {
    config::Rules<std::string> rules{.required = true};
    for (const workload::Kind& kind : workload::kinds().all()) {
        if ((kind.*form).describe != nullptr) {
            rules.choices.emplace_back(kind.name);
        }
    }
    keys.kind = keys.kind.empty() ? rules.choices.front() : keys.kind;
    section.key("kind", keys.kind, "What it sends.", rules);
    for (const std::string& name : rules.choices) {
        std::any unused;
        section.when(name == keys.kind, "kind = " + config::quote(name), [&] {
            (workload::kinds()[name].*form).describe(section, name == keys.kind ? keys.own : unused);
        });
    }
}

void describe_shared(config::Section& section, WorkloadKeys& workload) {
    section.key("start", workload.start, "When it begins. Its QPs are connected beforehand.");
    section.key("after", workload.after,
                "The workloads that it waits for. `start` then counts from the end of the last.",
                {.unset = "none"});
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
                "Its small messages go first, within the scheduler's caps.");
}

}  // namespace

void describe(config::Section& section, WorkloadKeys& workload) {
    describe_kind(section, workload, &workload::Kind::in_scenario);
    describe_shared(section, workload);
}

void describe(config::Section& section, DaemonWorkload& workload) {
    describe_kind(section, workload, &workload::Kind::in_daemon);
    section.key("port", workload.port, "The port that it uses.",
                {.unset = "the first that has its peers in a subnet, or else a gateway to them"});
    describe_shared(section, workload);
}

}  // namespace spindrift::apps
