#include "apps/workload/kinds/trace/aicb.hpp"

#include <boost/algorithm/string/case_conv.hpp>
#include <fmt/core.h>

#include "apps/workload/kinds/trace/trace.hpp"
#include "common/config/text.hpp"

namespace spindrift::apps::workload {
namespace {

using namespace graph;
using Phase = AicbModel::Phase;

constexpr std::string_view layout_of_row =
    "name -1 fwd_time fwd_op fwd_bytes ig_time ig_op ig_bytes wg_time wg_op wg_bytes update_time";

Duration time_in(const config::TextLines& lines, std::size_t field) {
    return nanoseconds(
        static_cast<std::int64_t>(lines.integer(field, "a time in ns", longest_node.nanoseconds())));
}

Phase phase_in(const config::TextLines& lines, std::size_t field,
               std::map<std::string, std::uint64_t>& unknown) {
    static constexpr auto known = std::to_array<std::pair<std::string_view, Collective>>({
        {"ALLREDUCE", Collective::allreduce},
        {"ALLGATHER", Collective::allgather},
        {"REDUCESCATTER", Collective::reduce_scatter},
        {"ALLTOALL", Collective::alltoall},
    });
    Phase phase{.compute = time_in(lines, field),
                .bytes = lines.integer(field + 2, "a size", max_message_size.count)};
    const std::string name = boost::to_upper_copy(lines.fields()[field + 1]);
    for (const auto& [word, collective] : known) {
        for (const auto& [suffix, scope] : {std::pair{"", Phase::Scope::usual},
                                            {"_EP", Phase::Scope::experts},
                                            {"_DP_EP", Phase::Scope::expert_copies}}) {
            if (name == std::string{word} + suffix) {
                phase.collective = collective;
                phase.scope = scope;
            }
        }
    }
    if (!phase.collective && name != "NONE") {
        ++unknown[name.substr(0, 60)];
    }
    return phase;
}

void read_header(const config::TextLines& lines, AicbModel& model) {
    for (std::size_t field = 1; field < lines.fields().size(); ++field) {
        const auto is = [&](std::string_view key) {
            return config::equal_ignoring_case(lines.fields()[field], key);
        };
        const auto value = [&] {
            return static_cast<std::uint32_t>(
                std::max<std::uint64_t>(lines.integer(field + 1, lines.fields()[field], 1U << 24), 1));
        };
        if (is("model_parallel_NPU_group:")) {
            model.tp = value();
        } else if (is("ep:")) {
            model.ep = value();
        } else if (is("all_gpus:")) {
            model.gpus = value();
        } else if (is("pp:") && value() > 1) {
            model.passed_over.emplace_back(
                R"(its pipeline has no traffic and no bubble, as in SimAI; kind = "training" has both)");
        }
    }
}

struct Gpu {
    Rank& rank;
    const AicbJob& job;
    /// The last collective of each group, since those of one group run one at a time.
    std::map<const Group*, Future> last;

    operator Scheduler&() const { return rank; }

    Activity activity_of(const Phase& phase, bool is_of_weights) const {
        if (phase.scope == Phase::Scope::usual) {
            return is_of_weights ? Activity::data : Activity::tensor;
        }
        return phase.scope == Phase::Scope::experts ? Activity::expert : Activity::data;
    }

    Future issue(const Phase& phase, bool is_of_weights, std::string_view name) {
        if (!phase.collective) {
            return {};
        }
        const Group* group =
            is_of_weights ? &job.layout.data_group(rank.id()) : &job.layout.tensor_group(rank.id());
        if (phase.scope != Phase::Scope::usual) {
            group = phase.scope == Phase::Scope::experts ? &job.layout.expert_group(rank.id())
                                                         : &job.layout.expert_data_group(rank.id());
        }
        return last[group] =
                   run_behind(rank, last[group], *group, job.tuning, {*phase.collective, phase.bytes, name},
                              activity_of(phase, is_of_weights));
    }
};

Future pass(Gpu& gpu, const Phase& phase, std::string_view name) {
    co_await compute(gpu.rank, name, phase.compute);
    co_await spend(gpu.rank, gpu.activity_of(phase, false), name, gpu.issue(phase, false, name));
}

Future update(Rank& rank, Future reduced, Duration length) {
    co_await reduced;
    co_await rank.sleep_until(rank.time() + length);
}

}  // namespace

AicbModel read_aicb(config::TextLines lines) {
    AicbModel model;
    std::optional<config::TextLines> header;
    while (lines.next() && !lines.is_number(0)) {
        header = lines;
    }
    if (!header || lines.fields().size() != 1) {
        lines.error(
            "expected a line such as `HYBRID_TRANSFORMER_FWD_IN_BCKWD model_parallel_NPU_group: 8`, and then "
            "the count of rows");
    }
    read_header(*header, model);
    const std::uint64_t count = lines.integer(0, "the count of rows", AicbModel::max_rows);
    const std::size_t count_line = lines.line_number();
    std::map<std::string, std::uint64_t> unknown;
    while (model.rows.size() < count && lines.next()) {
        lines.expect_fields(12, layout_of_row);
        AicbModel::Row& row = model.rows.emplace_back(
            AicbModel::Row{config::printable(lines.fields()[0].substr(0, 60)), phase_in(lines, 2, unknown),
                           phase_in(lines, 5, unknown), phase_in(lines, 8, unknown), time_in(lines, 11)});
        constexpr std::uint64_t least_forward = 4096;
        row.forward.bytes = row.forward.bytes > 0 ? std::max(row.forward.bytes, least_forward) : 0;
    }
    if (model.rows.size() < count || count == 0) {
        lines.error_at(count_line, fmt::format("it counts {} rows, but {} follow, and it needs at least one",
                                               count, model.rows.size()));
    }
    if (lines.next()) {
        model.passed_over.push_back(fmt::format(
            "it counts {} rows, so line {} and those after it are not read", count, lines.line_number()));
    }
    for (const auto& [name, times] : unknown) {
        if (constexpr std::size_t most_said = 8; model.passed_over.size() < most_said) {
            model.passed_over.push_back(fmt::format("its {} {} send{} nothing, as in SimAI", times,
                                                    config::quote(name), times == 1 ? "s" : ""));
        }
    }
    return model;
}

Future replay(Rank& rank, const AicbJob& job) {
    const std::vector<AicbModel::Row>& rows = job.model.rows;
    Gpu gpu{rank, job};
    std::vector<Future> updated(rows.size());
    for (std::uint32_t iteration = 0; iteration <= job.iterations; ++iteration) {
        for (std::size_t index = 0; index < rows.size(); ++index) {
            co_await spend(rank, Activity::data, rows[index].name, updated[index]);
            if (iteration < job.iterations) {
                co_await pass(gpu, rows[index].forward, rows[index].name);
            }
        }
        for (std::size_t index = rows.size(); iteration < job.iterations && index-- > 0;) {
            const AicbModel::Row& row = rows[index];
            co_await pass(gpu, row.input_gradient, row.name);
            co_await compute(rank, row.name, row.weight_gradient.compute);
            updated[index] = update(rank, gpu.issue(row.weight_gradient, true, row.name), row.update);
        }
    }
}

}  // namespace spindrift::apps::workload
