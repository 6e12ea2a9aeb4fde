// What was found, as the data of `--json` and of the page, and in words.
#pragma once

#include "apps/explain/critical_path.hpp"
#include "apps/explain/delays.hpp"
#include "apps/explain/tracer.hpp"
#include "apps/report/page.hpp"

namespace spindrift::apps::explain {

using report::Json;

/// Its rows name only one of the receivers.
inline bool is_broadcast(const WorkloadReport& workload) {
    return workload.kind == "broadcast";
}

struct Findings {
    const Scene& scene;
    const Summary& summary;
    /// The row of flows.csv, from 1, and its workload.
    std::size_t number;
    std::size_t workload;
    std::string_view status;
    const MessageRow& row;
    const Tracer& tracer;
    /// Its completion, its failure, or the run's end.
    Time end;
    /// A broadcast has one for each QP that carried it. Empty over NVLink, and for one that never got a QP.
    std::span<const Trace> traces;
    std::vector<Stage> stages;
    /// For a job that has ended well. The traces are null over NVLink.
    std::optional<std::vector<std::pair<ChainLink, const Trace*>>> chain;
};

Json story_of(const Findings& found);

/// What the page's charts need beyond that.
Json timelines_of(const Findings& found);

std::string in_words(const Json& story);

}  // namespace spindrift::apps::explain
