#include "apps/cmd/run.hpp"

#include <chrono>
#include <future>
#include <sstream>

#include <fmt/core.h>

#include "apps/cli/command.hpp"
#include "apps/cli/log.hpp"
#include "apps/control/control_plane.hpp"
#include "apps/fabric/fabric_plant.hpp"
#include "apps/fabric/run_loop.hpp"
#include "apps/fabric/run_report.hpp"
#include "apps/output/output_upkeep.hpp"
#include "apps/report/run_page.hpp"
#include "apps/results/node_tables.hpp"
#include "apps/results/timeline.hpp"
#include "apps/scenario/memory_need.hpp"
#include "apps/topology/threads.hpp"
#include "common/driver/dpdk/host_survey.hpp"
#include "common/os/huge_heap.hpp"

namespace spindrift::apps {
namespace {

using WallClock = std::chrono::steady_clock;

std::string help() {
    return fmt::format(
        "Usage: spindrift run SCENARIO [OPTION]... [-- EAL ARGS]\n"
        "Runs a whole fabric of switches and RNICs from one file.\n\n{}\nExamples:\n"
        "  spindrift run configs/scenarios/incast.toml\n"
        "  spindrift run configs/scenarios/incast.toml --set switch.ecn.enabled=false\n"
        "  spindrift run configs/scenarios/incast.toml --clock live --set topology.rate=200Mbps\n\n"
        "Exit status: 0 for success, 1 if the run failed, 2 for bad usage or input.\n",
        describe_options(Command::run));
}

double seconds_since(WallClock::time_point start) {
    return std::chrono::duration<double>(WallClock::now() - start).count();
}

void log_lag(const FabricPlan& plan, const Lag& lag) {
    if (lag.is_behind()) {
        log::warning(
            fmt::format("the CPU could not keep the configured rates: {}:{} was behind for {:.0f}% of the "
                        "time that the fabric was busy, so these results show this machine and not the "
                        "fabric; lower topology.rate, or add dpdk.lcores",
                        plan.topology().nodes[lag.port.node].name,
                        plan.port_name(lag.port.node, lag.port.port), lag.share * 100));
    }
}

void log_failures(const FabricPlan& plan, const Summary& summary, ErrorLog& errors) {
    for (const WorkloadReport& workload : summary.workloads) {
        errors.add(workload.totals);
        // A program may be only the target of others.
        const bool is_program = std::ranges::count(plan.workloads().programs, workload.totals.name,
                                                   &workload::ProgramJob::name) > 0;
        if (workload.totals.messages == 0 && !is_program && workload.totals.ok() &&
            !workload.totals.is_partial) {
            log::warning(fmt::format("{}: it had no message to send", workload.totals.name));
        }
    }
    if (const std::uint64_t leaked = summary.nodes.back().mbufs_leaked; leaked > 0) {
        log::error(fmt::format("{} packets were never returned", leaked));
    }
}

ExitStatus run_scenario(const FabricPlan& plan, const Options& options, const std::string& effective_config,
                        WallClock::time_point started) {
    OutputFolder::Claims claims = claims_of(plan);
    claims.results = result_files(plan);
    claims.results.emplace_back("report.html");
    for (const auto& job : plan.workloads().programs) {
        std::ranges::copy(job->logs(), std::back_inserter(claims.results));
    }
    claim_config(options.config, effective_config, claims);
    ignore_write_signals();
    const std::filesystem::path out = output_path(options, *plan.scenario().name);
    if (options.makes_way) {
        make_way(out, claims);
    }
    OutputFolder folder{out, std::move(claims)};
    begin_run(options, *plan.scenario().name, plan.scenario().operating.log_level);
    log::info(overview(plan));

    Timing timing{.fingerprint = fingerprint(plan, effective_config, options.duration)};
    Fabric fabric{plan, folder.drafts(), options.eal_arguments,
                  options.threads.value_or(threads_worth_using(plan.topology(), options.most_threads))};
    Series series{plan};
    timing.startup_seconds = seconds_since(started);
    StallWatch watch{plan};
    ErrorLog errors;
    if (options.clock == Clock::live) {
        FabricPlant plant{fabric, options.config, folder};
        ControlPlane control{plant, *plan.scenario().name, options, effective_config,
                             plan.scenario().operating};
        folder.offer_captures();
        timing.stopped_after = run_to_end(fabric, series, watch, errors, options.duration, &control);
    } else {
        timing.stopped_after = run_to_end(fabric, series, watch, errors, options.duration, nullptr);
    }

    const Lag lag = fabric.driver().lag();
    fabric.driver().stop();
    const std::vector<std::string> capture_problems = fabric.driver().capture_problems();
    Summary summary = fabric.finish();
    watch.report(summary);
    log_lag(plan, lag);
    log_failures(plan, summary, errors);

    // The table comes first, so that a full disk does not lose the result altogether.
    const bool is_printed = print(run_report(summary));
    report_capture_problems(capture_problems, options.clock);
    timing.work = fabric.driver().window_work();
    auto page = std::async(timing.work.threads > 1 ? std::launch::async : std::launch::deferred,
                           [&] { return report::run_page(plan, overview(plan), summary, series); });
    std::vector<OutputFolder::File> files;
    files.push_back({"config.toml", effective_config});
    files.push_back({"flows.csv", flows_csv(summary.workloads)});
    if (has_node_tables(plan.clock(), plan.topology().node_count())) {
        files.push_back({"nodes.csv", nodes_csv(summary)});
        files.push_back({"ports.csv", ports_csv(summary)});
        files.push_back({"queues.csv", queues_csv(summary)});
    }
    if (std::ranges::any_of(plan.workloads().profiles, &workload::Profile::has_timeline)) {
        files.push_back({"timeline.json", timeline_json(summary.workloads)});
    }
    files.push_back({"series.csv", series.csv()});
    files.push_back({"shares.csv", series.shares().csv()});
    files.push_back({"report.html", page.get()});
    files.push_back({"summary.json", to_json(summary)});
    timing.wall_seconds = seconds_since(started);
    timing.behind_share = lag.share;
    files.push_back({"timing.json", timing_json(timing, summary)});
    folder.write(files);
    log::info(fmt::format("results are in {}", folder.path().string()));
    return status_of(is_printed && summary.ok() && capture_problems.empty());
}

std::vector<std::string> host_findings(const FabricPlan& plan, const Options& options) {
    dpdk::Settings settings = plan.scenario().dpdk;
    settings.eal_arguments = options.eal_arguments;
    return dpdk::survey_host(settings, plan.attached_devices());
}

ExitStatus run(const Options& options) {
    const auto started = WallClock::now();
    if (options.action == Options::Action::help) {
        return status_of(print(help()));
    }
    // An lcore must never wait for the kernel to clear a huge page.
    if (options.clock != Clock::live && options.action == Options::Action::run) {
        os::prefer_huge_heap();
    }
    config::Document document = config::Document::from_file(options.config, options.overrides);
    const FabricPlan plan{document, options.config, options.clock};
    std::ranges::for_each(document.warnings(), log::warning);
    const std::string effective_config = config::effective_config(plan.scenario());
    if (options.action == Options::Action::fingerprint) {
        std::ostringstream text;
        text << plan.scenario().seed << ' ' << fingerprint(plan, effective_config, options.duration) << '\n';
        for (const std::filesystem::path& input : plan.input_files()) {
            text << input << '\n';
        }
        return status_of(print(text.str()));
    }
    if (options.action == Options::Action::check) {
        if (options.clock == Clock::live) {
            std::ranges::for_each(host_findings(plan, options), log::warning);
        }
        return status_of(print(
            with_address_plan(with_notes(effective_config, document.remarks().notes), plan.address_lines())));
    }
    check_memory(plan, options.duration);
    log_notes(document.remarks().notes, plan.scenario().operating.log_level);
    return run_scenario(plan, options, effective_config, started);
}

}  // namespace

int run_main(std::span<const std::string> arguments) {
    return run_command("spindrift run", [&] { return run(parse_options(arguments, Command::run)); });
}

}  // namespace spindrift::apps
