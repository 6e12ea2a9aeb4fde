#include "apps/explain/explain.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "apps/cli/command.hpp"
#include "apps/cli/flags.hpp"
#include "apps/explain/postings.hpp"
#include "apps/explain/relay.hpp"
#include "apps/explain/stored_run.hpp"
#include "apps/explain/story.hpp"
#include "apps/fabric/run_loop.hpp"
#include "apps/output/output_upkeep.hpp"
#include "apps/scenario/memory_need.hpp"
#include "apps/topology/threads.hpp"
#include "common/config/text.hpp"

namespace spindrift::apps {
namespace {

namespace fs = std::filesystem;
using namespace explain;

constexpr std::array<Flag, 3> known_flags{{
    {"flow", "N", "the row of flows.csv, counted from 1 (default: the worst slowdown)"},
    {"json", nullptr, "print every figure as JSON"},
    {"help,h", nullptr, "print this help"},
}};

std::string help() {
    return fmt::format(
        "Usage: spindrift explain DIR [OPTION]...\n"
        "Says where a flow's time went, and writes DIR/explain-N.html. It repeats the run in DIR to see "
        "that.\n\n"
        "{}\nExamples:\n"
        "  spindrift explain out/incast\n"
        "  spindrift explain out/incast --flow 3 --json\n\n"
        "Exit status: 0 for success, 1 if the run does not repeat, 2 for bad usage or input.\n",
        Flags::describe(known_flags));
}

Summary repeat(Scene& scene, Watcher& watcher, std::size_t threads, std::optional<Duration> duration,
               bool drains = false) {
    Fabric fabric{scene.plan, {}, {}, threads, &watcher};
    Series series{scene.plan};
    StallWatch stalls{scene.plan};
    ErrorLog errors;
    scene.enter(&fabric);
    run_to_end(fabric, series, stalls, errors, duration, nullptr);
    // So that what is still on its way is not taken for lost.
    for (const Time limit = fabric.now() + seconds(1);
         drains && !fabric.has_drained() && fabric.now() < limit;) {
        fabric.run_until(
            std::max(fabric.now() + microseconds(100), std::min(fabric.driver().next_event(), limit)));
    }
    scene.enter(nullptr);
    return fabric.finish();
}

std::set<std::uint32_t> labels_of_jobs(const FabricPlan& plan) {
    std::set<std::uint32_t> labels;
    for (std::size_t index = 0; index < plan.scenario().workloads.size(); ++index) {
        if (plan.workloads().profiles[index].is_job) {
            labels.insert(rnic::name_code(plan.scenario().workloads[index].name));
        }
    }
    return labels;
}

Message message_of(const WorkloadReport& workload, std::size_t place, const Topology& topology) {
    const MessageRow& row = workload.rows[place];
    Message message{*topology.find_host(row.source_host),
                    *topology.find_host(row.destination_host),
                    rnic::name_code(workload.totals.name),
                    row.message.bytes,
                    row.message.posted,
                    row.message.posted + row.message.completion_time};
    for (const MessageRow& later : std::span{workload.rows}.subspan(place + 1)) {
        if (later.source_host == row.source_host && later.destination_host == row.destination_host &&
            later.message.is_completed() &&
            later.message.posted + later.message.completion_time == message.completed) {
            message.followers.push_back(later.message.bytes);
        }
    }
    return message;
}

/// The QPs that carried a broadcast, or a message that did not complete, as their send queues had it.
std::vector<Leg> posted_legs(Scene& scene, const StoredRun& stored, const WorkloadReport& workload,
                             std::size_t place) {
    const MessageRow& row = workload.rows[place];
    const Message message = message_of(workload, place, scene.topology);
    Postings postings{scene, message.label, message.posted,
                      is_broadcast(workload) ? std::nullopt : std::optional{message.from}};
    repeat(scene, postings, 1,
           row.message.is_completed() ? std::optional{message.completed - Time{}} : stored.stopped_after);
    if (is_broadcast(workload)) {
        return postings.hops(place, message.bytes);
    }
    const auto twins =
        std::ranges::count_if(std::span{workload.rows}.first(place), [&](const MessageRow& each) {
            return !each.message.is_completed() && each.source_host == row.source_host &&
                   each.destination_host == row.destination_host && each.message.bytes == message.bytes &&
                   each.message.posted == message.posted;
        });
    const std::optional<Leg> leg = postings.unfinished(message, twins);
    return leg ? std::vector{*leg} : std::vector<Leg>{};
}

Leg completed_leg(const Completions& completions, const Message& message) {
    if (const std::optional<Leg> leg = completions.find(message)) {
        return *leg;
    }
    throw std::runtime_error{"no answer of its receiver completed this flow, so it cannot be followed"};
}

struct Explanation {
    Json story;
    Json timelines;
};

Explanation follow(Scene& scene, const StoredRun& stored, const Summary& summary,
                   const Completions& completions) {
    const Time run_end = scene.run_end;
    std::size_t index = 0;
    std::size_t place = stored.number - 1;
    for (; place >= summary.workloads[index].rows.size(); ++index) {
        place -= summary.workloads[index].rows.size();
    }
    const WorkloadReport& workload = summary.workloads[index];
    const bool has_chain =
        scene.plan.workloads().profiles[index].is_job && workload.totals.ok() && !workload.totals.is_partial;
    const std::vector<ChainLink> links =
        has_chain ? critical_path(workload, scene.topology) : std::vector<ChainLink>{};

    if (scene.plan.workloads().profiles[index].is_job && !has_chain) {
        log::info("its job did not reach its end, so there is no critical path");
    }

    const MessageRow& row = workload.rows[place];
    const bool has_completed = row.message.is_completed();
    std::vector<Leg> legs;
    if (row.message.is_over_nvlink) {
        // It has no packets.
    } else if (is_broadcast(workload) || !has_completed) {
        legs = posted_legs(scene, stored, workload, place);
    } else {
        legs = {completed_leg(completions, message_of(workload, place, scene.topology))};
    }
    const Time end = has_completed  ? row.message.posted + row.message.completion_time
                     : legs.empty() ? run_end
                                    : std::ranges::max(legs, {}, &Leg::completed).completed;

    std::vector<Trace> traces;
    traces.reserve(legs.size() + links.size());
    for (Leg leg : legs) {
        leg.posted = row.message.posted;
        leg.completed = end;
        traces.emplace_back(leg, milliseconds(50));
    }
    const std::span subjects{traces};
    std::vector<std::pair<ChainLink, const Trace*>> chain;
    chain.reserve(links.size());
    for (const ChainLink& link : links) {
        chain.emplace_back(
            link, link.is_over_nvlink
                      ? nullptr
                      : &traces.emplace_back(completed_leg(completions, link.message), milliseconds(1)));
    }

    Tracer tracer{scene, traces, subjects};
    if (!traces.empty()) {
        const auto ending = [](const Trace& trace) { return trace.leg.completed; };
        // The queue behind a pause shows only as it drains.
        const Duration duration = ending(*std::ranges::max_element(traces, {}, ending)) - Time{} +
                                  scene.plan.longest_round_trip() * 20;
        repeat(scene, tracer, 1, std::min(duration, stored.stopped_after.value_or(duration)), true);
        tracer.finish();
    }
    std::vector<Stage> stages;
    if (!subjects.empty()) {
        stages = is_broadcast(workload) ? stages_of_broadcast(legs, subjects, has_completed)
                                        : std::vector{stage_of(subjects.front(), end, has_completed)};
    }
    const Findings findings{scene,
                            summary,
                            stored.number,
                            index,
                            stored.status,
                            row,
                            tracer,
                            end,
                            subjects,
                            std::move(stages),
                            has_chain ? std::optional{std::move(chain)} : std::nullopt};
    return {story_of(findings), timelines_of(findings)};
}

void write_page(const fs::path& folder, const FabricPlan& plan, const Explanation& explanation) {
    const std::string name = fmt::format("explain-{}.html", explanation.story["flow"].dump());
    const Json data{{"page", "explain"},
                    {"version", version},
                    {"name", *plan.scenario().name},
                    {"story", explanation.story},
                    {"timelines", explanation.timelines}};
    try {
        add_to_result(folder, {name, report::page_around(data)});
        log::info("its timeline is in " + (folder / name).string());
    } catch (const std::runtime_error& error) {
        log::warning(fmt::format("there is no page: {}", error.what()));
    }
}

ExitStatus run(std::span<const std::string> arguments) {
    const Flags flags{known_flags, arguments, "spindrift explain --help"};
    if (flags.has("help")) {
        return status_of(print(help()));
    }
    if (flags.words().size() != 1) {
        flags.refuse("expected the result folder of one run");
    }
    const fs::path folder = flags.words().front();
    const std::optional<std::size_t> wanted = flags.number("flow", 1, INT64_MAX);
    StoredRun stored{folder};
    config::Document document = config::Document::from_file(folder / "config.toml", {});
    const FabricPlan plan{document, folder / "config.toml", Clock::virtual_time};
    if (!plan.workloads().programs.empty()) {
        throw config::Error{"this run has programs, so it does not repeat exactly, and cannot be explained"};
    }
    stored.choose(wanted);
    if (!wanted && stored.first_failed != 0 && stored.first_failed != stored.number) {
        log::info(fmt::format("flow {0} failed; to see why, add --flow {0}", stored.first_failed));
    }
    check_memory(plan, stored.stopped_after);

    Scene scene{plan};
    Completions completions{scene, stored.completed, labels_of_jobs(plan)};
    const Summary summary =
        repeat(scene, completions, threads_worth_using(plan.topology(), usable_cpus()), stored.stopped_after);
    if (flows_csv(summary.workloads) != stored.flows_csv) {
        throw std::runtime_error{
            fmt::format("the run in {} does not repeat: its config.toml now gives other flows than its "
                        "flows.csv has. An input file, one of those two, or Spindrift's version has changed. "
                        "Run the scenario again, and explain that",
                        config::printable(folder.string()))};
    }
    const Explanation explanation = follow(scene, stored, summary, completions);
    const bool is_printed =
        print(flags.has("json") ? explanation.story.dump(2, ' ', false, Json::error_handler_t::replace) + '\n'
                                : in_words(explanation.story));
    write_page(folder, plan, explanation);
    return status_of(is_printed);
}

}  // namespace

int explain_main(std::span<const std::string> arguments) {
    return run_command("spindrift explain", [&] { return run(arguments); });
}

}  // namespace spindrift::apps
