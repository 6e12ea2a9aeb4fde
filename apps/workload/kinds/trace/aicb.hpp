// The workload files of AICB and SimAI: a row for each layer, with what it computes and exchanges.
#pragma once

#include "apps/graph/parallel_layout.hpp"
#include "common/config/text_lines.hpp"

namespace spindrift::apps::workload {

struct AicbModel {
    static constexpr std::size_t max_rows = 100'000;

    struct Phase {
        enum class Scope : std::uint8_t { usual, experts, expert_copies };

        Duration compute;
        std::optional<graph::Collective> collective;
        Scope scope = Scope::usual;
        std::uint64_t bytes = 0;
    };

    struct Row {
        std::string name;
        Phase forward;
        Phase input_gradient;
        Phase weight_gradient;
        Duration update;
    };

    std::uint32_t tp = 1;
    std::uint32_t ep = 1;
    std::optional<std::uint32_t> gpus;
    std::vector<Row> rows;
    std::vector<std::string> passed_over;
};

/// Throws `config::Error`.
AicbModel read_aicb(config::TextLines lines);

struct AicbJob {
    AicbModel model;
    graph::ParallelLayout layout;
    graph::Tuning tuning;
    std::uint32_t iterations = 1;
};

/// Down the rows and up again, as SimAI's Workload.cc does.
graph::Future replay(graph::Rank& rank, const AicbJob& job);

}  // namespace spindrift::apps::workload
