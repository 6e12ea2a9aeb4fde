// What one GPU of a training job does. docs/explanations/training.md has the model.
#pragma once

#include "apps/graph/parallel_layout.hpp"
#include "apps/workload/kinds/training/kind.hpp"

namespace spindrift::apps::workload {

struct Training {
    /// With every default filled in.
    TrainingKind keys;
    graph::ParallelLayout layout;
};

graph::Future train(graph::Rank& rank, const Training& job);

}  // namespace spindrift::apps::workload
