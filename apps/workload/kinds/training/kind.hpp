// `kind = "training"`: a job with data, tensor, pipeline and expert parallelism, laid out as Megatron does
// it.
#pragma once

#include "apps/graph/collectives.hpp"
#include "apps/graph/job.hpp"
#include "apps/workload/kind.hpp"

namespace spindrift::apps::workload {

struct TrainingKind {
    static constexpr std::string_view name = "training";

    std::uint32_t tp = 1;
    std::uint32_t pp = 1;
    std::optional<std::uint32_t> dp;
    std::uint32_t ep = 1;
    std::uint32_t iterations = 1;
    std::uint32_t micro_batches = 8;
    std::optional<std::uint32_t> layers;
    Bytes activation_size = mebibytes(4);
    Bytes gradient_size = mebibytes(24);
    std::optional<Bytes> expert_size;
    Duration forward_time = microseconds(200);
    std::optional<Duration> backward_time;
    Duration optimizer_time;
    bool overlap = true;
    graph::Tuning tuning;
    graph::Placement placement;

    void describe(config::Section& section);
    void plan(ScenarioSite& site) const;
};

}  // namespace spindrift::apps::workload
