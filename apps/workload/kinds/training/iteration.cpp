#include "apps/workload/kinds/training/iteration.hpp"

namespace spindrift::apps::workload {
namespace {

using namespace graph;

/// Above those of the collectives.
enum OwnTag : Tag { forward = 1U << 31, backward, has_finished, may_begin };

struct Gpu {
    Rank& rank;
    const TrainingKind& keys;
    const ParallelLayout& layout;
    std::uint32_t per_stage = keys.tp * *keys.dp;
    std::uint32_t stage = rank.id() / per_stage;
    std::uint64_t layers = share(*keys.layers, keys.pp, stage);
    /// The last reduction that it has queued.
    Future gradients;

    operator Scheduler&() const { return rank; }

    Future collective(Activity activity, const Group& group, Call call) const {
        return spend(rank, activity, call.what, run(rank, group, keys.tuning, call));
    }

    void reduce_gradients() {
        gradients = run_behind(
            rank, gradients, layout.data_group(rank.id()), keys.tuning,
            {Collective::allreduce, keys.gradient_size.count / keys.tp, "reduce gradients"}, Activity::data);
    }
};

/// Attention and then the MLP, or the other way round. Each ends in an Allreduce, and the MLP may be
/// elsewhere.
Future pass_layer(const Gpu& gpu, OwnTag direction) {
    const Duration whole = direction == forward ? gpu.keys.forward_time : *gpu.keys.backward_time;
    const Group& experts = gpu.layout.expert_group(gpu.rank.id());
    for (int half = 0; half < 2; ++half) {
        const bool is_mlp = (half == 1) == (direction == forward);
        if (is_mlp) {
            co_await gpu.collective(Activity::expert, experts,
                                    {Collective::alltoall, gpu.keys.expert_size->count, "to the experts"});
        }
        co_await compute(gpu.rank, direction == forward ? "forward" : "backward",
                         half == 0 ? whole / 2 : whole - whole / 2);
        if (is_mlp) {
            co_await gpu.collective(Activity::expert, experts,
                                    {Collective::alltoall, gpu.keys.expert_size->count, "from the experts"});
        }
        co_await gpu.collective(
            Activity::tensor, gpu.layout.tensor_group(gpu.rank.id()),
            {Collective::allreduce, gpu.keys.activation_size.count, "reduce activations"});
    }
}

/// Until its neighbour has sent, a wait is the bubble's. From then on it is the network's.
Future pass_stage(Gpu& gpu, OwnTag direction, bool ends_iteration) {
    Rank& rank = gpu.rank;
    const std::uint32_t place = direction == forward ? gpu.stage : gpu.keys.pp - 1 - gpu.stage;
    const RankId from = direction == forward ? rank.id() - gpu.per_stage : rank.id() + gpu.per_stage;
    const RankId to = direction == forward ? rank.id() + gpu.per_stage : rank.id() - gpu.per_stage;
    if (place > 0) {
        co_await spend(rank, Activity::bubble, "bubble", rank.await_signal(direction, "the pipeline"));
        co_await spend(rank, Activity::pipeline, "receive", rank.receive(from, direction, "the pipeline"));
    }
    for (std::uint64_t layer = 0; layer < gpu.layers; ++layer) {
        co_await pass_layer(gpu, direction);
        if (ends_iteration && gpu.keys.overlap) {
            gpu.reduce_gradients();
        }
    }
    if (place + 1 < gpu.keys.pp) {
        rank.signal(to, direction);
        rank.send({to, direction, gpu.keys.activation_size.count / gpu.keys.tp}).let_run();
    }
}

Future meet(Rank& rank, std::uint32_t ranks) {
    rank.signal(0, has_finished);
    for (RankId other = 0; rank.id() == 0 && other < ranks; ++other) {
        co_await rank.await_signal(has_finished, "the end of the iteration");
    }
    for (RankId other = 0; rank.id() == 0 && other < ranks; ++other) {
        rank.signal(other, may_begin);
    }
    co_await rank.await_signal(may_begin, "the end of the iteration");
}

}  // namespace

Future train(Rank& rank, const Training& job) {
    Gpu gpu{rank, job.keys, job.layout};
    const std::uint32_t batches = job.keys.micro_batches;
    // 1F1B: a stage is ahead by one forward pass for each stage that follows it.
    const std::uint32_t lead = std::min(job.keys.pp - 1 - gpu.stage, batches);
    for (std::uint32_t iteration = 0; iteration < job.keys.iterations; ++iteration) {
        for (std::uint32_t turn = 0; turn < batches + lead; ++turn) {
            if (turn < batches) {
                co_await pass_stage(gpu, forward, false);
            }
            if (turn >= lead) {
                co_await pass_stage(gpu, backward, turn + 1 == batches + lead);
            }
        }
        for (std::uint64_t layer = 0; !job.keys.overlap && layer < gpu.layers; ++layer) {
            gpu.reduce_gradients();
        }
        co_await spend(rank, Activity::data, "wait for gradients", gpu.gradients);
        co_await compute(rank, "optimizer", job.keys.optimizer_time);
        co_await spend(rank, Activity::bubble, "bubble", meet(rank, gpu.per_stage * job.keys.pp));
        rank.mark(iteration);
    }
}

}  // namespace spindrift::apps::workload
