#include "apps/workload/kinds/training/kind.hpp"

#include <fmt/core.h>

#include "apps/workload/kinds/training/iteration.hpp"

namespace spindrift::apps::workload {
namespace {

using namespace graph;

/// Each is the mean over the ranks and the iterations, so they add up to an iteration.
void add_breakdown(std::uint32_t iterations, WorkloadReport& report) {
    static constexpr auto parts = std::to_array<std::pair<std::string_view, Activity>>({
        {"compute_us", Activity::compute},
        {"exposed_tp_us", Activity::tensor},
        {"exposed_pp_us", Activity::pipeline},
        {"exposed_dp_us", Activity::data},
        {"exposed_ep_us", Activity::expert},
        {"bubble_us", Activity::bubble},
    });
    const std::vector<Duration> ends = times_of_marks(report);
    report.figures = {{"iteration_us"}, {"each_iteration_us", {}, true}};
    for (std::size_t index = 0; index < ends.size(); ++index) {
        report.figures[1].values.push_back(
            (ends[index] - (index > 0 ? ends[index - 1] : Duration{})).microseconds());
    }
    if (!ends.empty()) {
        report.figures[0].values = {ends.back().microseconds() / iterations};
        report.remark = fmt::format("an iteration takes {:.1f} us", report.figures[0].values[0]);
    }
    for (const auto& [name, activity] : parts) {
        double spent = 0;
        for (const RankRecord& rank : report.ranks) {
            spent += rank.spent[static_cast<std::size_t>(activity)].microseconds();
        }
        report.figures.push_back({name});
        if (!ends.empty()) {
            const double mean = report.figures.back().values.emplace_back(
                spent / static_cast<double>(report.ranks.size()) / iterations);
            report.remark += fmt::format("{} {} {:.1f}", activity == Activity::compute ? ":" : ",",
                                         activity_names[static_cast<std::size_t>(activity)], mean);
        }
    }
}

}  // namespace

void TrainingKind::describe(config::Section& section) {
    const config::Rules<std::uint32_t> width{.min = 1, .max = 65536};
    section.key("tp", tp, "The GPUs that share each layer. They are consecutive ranks.", width);
    section.key("pp", pp, "The stages of the pipeline, which runs 1F1B.", width);
    section.key("dp", dp, "The copies of the model.",
                {.min = 1, .max = 65536, .unset = "as many as the hosts hold"});
    section.key("ep", ep, "The copies that share a set of experts. It divides `dp`.", width);
    section.key("iterations", iterations, iterations_help, {.min = 1, .max = 10'000});
    section.key("micro_batches", micro_batches, "Of each copy, in an iteration.", {.min = 1, .max = 4096});
    section.key("layers", layers, "Of the whole model.",
                {.min = 1, .max = 4096, .unset = "4 for each stage"});
    section.key("activation_size", activation_size,
                "What one micro-batch hands from layer to layer: tokens x hidden size x bytes a value.",
                {.max = max_message_size});
    section.key("gradient_size", gradient_size, "The gradients of one layer, over all `tp` GPUs.",
                {.max = max_message_size});
    section.key("expert_size", expert_size, "Each GPU's buffer in an Alltoall to the experts or back.",
                {.max = max_message_size, .unset = "`activation_size` / `tp`"});
    section.key("forward_time", forward_time, "What a GPU computes for one layer of one micro-batch.",
                {.max = seconds(60)});
    section.key("backward_time", backward_time, "The same in the backward pass.",
                {.max = seconds(60), .unset = "2 x `forward_time`"});
    section.key("optimizer_time", optimizer_time, "What it computes at the end of an iteration.",
                {.max = seconds(60)});
    section.key("overlap", overlap,
                "A layer's gradients are reduced as soon as the last micro-batch has passed it.");
    tuning.describe(section);
    placement.describe(section);
    if (ep == 1) {
        section.no_effect("expert_size", "unless `ep` is more than 1");
    }
}

void TrainingKind::plan(ScenarioSite& site) const {
    const std::uint64_t per_copy = std::uint64_t{tp} * pp;
    const auto job = std::make_shared<Training>(Training{*this});
    TrainingKind& keys = job->keys;
    keys.dp = dp.value_or(std::max<std::uint64_t>(placement.of(site, std::nullopt).size() / per_copy, 1));
    keys.tuning = tuning.fitted_to(site);
    keys.layers = layers.value_or(4 * pp);
    keys.expert_size = expert_size.value_or(Bytes{activation_size.count / tp});
    keys.backward_time = backward_time.value_or(forward_time * 2);
    std::vector<std::uint32_t> hosts = placement.of(site, per_copy * *keys.dp);
    if (*keys.dp % ep != 0) {
        site.refuse("ep", fmt::format("it must divide dp, which is {}", *keys.dp));
    }
    if (*keys.layers < pp) {
        site.refuse("layers", fmt::format("each of the {} stages needs a layer", pp));
    }
    constexpr double most_passes = 2e7;
    constexpr double most_seconds = 1e7;
    const double passes = static_cast<double>(*keys.layers) * micro_batches * iterations;
    if (passes * tp * *keys.dp > most_passes ||
        passes * (forward_time + *keys.backward_time).seconds() > most_seconds) {
        site.refuse(
            "",
            fmt::format("it is too long: layers x micro_batches x iterations x tp x dp is at most {:.0f}, "
                        "and its compute at most 100 days",
                        most_passes));
    }
    site.check_message_count(passes * tp * *keys.dp *
                             (tuning.algorithm == Algorithm::ring ? 8 * (tp - 1) : 0));
    job->layout = {hosts, site.gpus_per_server(), tp, *keys.dp, ep};
    for (const std::uint32_t members : {tp, *keys.dp}) {
        if (const std::string misfit = tuning.misfit(Collective::allreduce, members); !misfit.empty()) {
            site.refuse("algorithm", misfit);
        }
    }
    plan_job(site, {.hosts = std::move(hosts),
                    .program = [job](Rank& rank) { return train(rank, *job); },
                    .has_timeline = true});
    site.conclude_with([count = iterations](WorkloadReport& report) { add_breakdown(count, report); });
}

}  // namespace spindrift::apps::workload
