#include "apps/daemon/daemon.hpp"

#include <csignal>

#include <fmt/format.h>

#include "apps/daemon/command.hpp"
#include "apps/daemon/log.hpp"

namespace spindrift::apps {
namespace {

/// How often links and progress are looked at.
constexpr Duration control_interval = milliseconds(10);

std::string help(const Daemon::About& about) {
    return fmt::format(
        "Usage: {} --config FILE [OPTION]... [-- EAL ARGS]\n{}\n\n{}\nExamples:\n{}\n"
        "Exit status: 0 for success, 1 if the run failed, 2 for bad usage or input.\n",
        about.program, about.purpose, describe_options(), about.examples);
}

void log_runtime(dpdk::Severity severity, const std::string& text) {
    (severity == dpdk::Severity::warning ? log::warning : log::info)(text);
}

void log_start(const Placement& placement, const dpdk::Runtime& runtime) {
    for (std::size_t index = 0; index < placement.devices.size(); ++index) {
        const dpdk::DeviceSettings& device = placement.devices[index];
        if (runtime.device(index).has_address_filter()) {
            log::warning(fmt::format(
                "port {}: {} refuses promiscuous mode, so it hears only its own MAC and broadcasts; "
                "a VF needs `ip link set PF vf N trust on`",
                device.name, device.spec.name()));
        }
        if (!device.mtu && runtime.device(index).mtu() < dpdk::default_mtu) {
            log::info(fmt::format("port {}: the MTU is {}, which is the most that {} carries", device.name,
                                  runtime.device(index).mtu(), device.spec.name()));
        }
    }
    const std::vector<std::uint16_t>& cpus = placement.dpdk.lcores;
    log::info(fmt::format("polling {} {}", fmt::join(names_of(placement.devices), ", "),
                          cpus.empty() ? "on one lcore" : fmt::format("on CPU {}", fmt::join(cpus, ", "))));
}

Daemon::Ending supervise(Daemon& daemon, dpdk::Runtime& runtime, Time end) {
    while (stop_signal() == 0) {
        runtime.maintain();
        if (daemon.watch(runtime)) {
            return Daemon::Ending::finished;
        }
        const Time now = runtime.now();
        if (now >= end) {
            return Daemon::Ending::duration;
        }
        std::this_thread::sleep_for(
            std::chrono::nanoseconds{(std::min(end, now + control_interval) - now).nanoseconds()});
    }
    log::info(stop_signal() == SIGINT ? "stopping on SIGINT" : "stopping on SIGTERM");
    return Daemon::Ending::signal;
}

/// The engines hold the runtime's packets and are called by its lcores, so they go between the two.
class EngineScope {
public:
    EngineScope(Daemon& daemon, dpdk::Runtime& runtime) : daemon_(daemon), runtime_(runtime) {}
    EngineScope(const EngineScope&) = delete;
    EngineScope& operator=(const EngineScope&) = delete;

    ~EngineScope() {
        runtime_.stop();
        daemon_.destroy_engines();
    }

private:
    Daemon& daemon_;
    dpdk::Runtime& runtime_;
};

Summary run_node(Daemon& daemon, const Daemon::Plan& plan, std::optional<Duration> duration) {
    const Placement& placement = plan.placement;
    dpdk::Runtime runtime{placement.dpdk, placement.devices, plan.packets, log_runtime};
    Summary summary{.seed = daemon.node().seed, .nodes = {{.name = *daemon.node().name}}};
    NodeResult& result = summary.nodes.front();
    {
        const EngineScope scope{daemon, runtime};
        daemon.build(runtime);
        runtime.start();
        log_start(placement, runtime);
        daemon.wind_down(runtime, supervise(daemon, runtime, duration ? Time{} + *duration : Time::never()));
        runtime.stop();
        summary.elapsed = runtime.now() - Time{};
        for (std::size_t index = 0; index < placement.devices.size(); ++index) {
            result.ports.push_back(
                {placement.devices[index].name, runtime.device(index).mtu(), runtime.counters(index)});
        }
        daemon.collect(result);
    }
    result.mbufs_leaked = runtime.close();
    if (result.mbufs_leaked > 0) {
        log::error(fmt::format("{} mbufs were never returned", result.mbufs_leaked));
    }
    return summary;
}

ExitStatus run(Daemon& daemon, const Options& options) {
    if (options.action == Options::Action::help) {
        return status_of(print(help(daemon.about())));
    }
    if (options.action == Options::Action::show_version) {
        return status_of(print(fmt::format("{} {}\n", daemon.about().program, version)));
    }

    config::Document document = config::Document::from_file(options.config, options.overrides);
    Daemon::Plan plan = daemon.configure(document, options.config);
    plan.placement.dpdk.eal_arguments = options.eal_arguments;
    for (const std::string& warning : document.warnings()) {
        log::warning(warning);
    }
    if (options.action == Options::Action::check) {
        return status_of(print(with_address_plan(daemon.effective_config(), daemon.address_plan())));
    }

    const OutputFolder folder = open_output(options, *daemon.node().name);
    catch_signals();
    log::begin_run(*daemon.node().name);
    Summary summary = run_node(daemon, plan, options.duration);
    summary.workloads = daemon.workloads(summary.nodes.front());

    // The table comes first, so that a full disk does not lose the result altogether.
    const bool is_printed = print(daemon.report(summary.nodes.front()));
    std::vector<OutputFolder::File> files{{"config.toml", daemon.effective_config()},
                                          {"summary.json", to_json(summary)}};
    if (summary.nodes.front().rnic_snapshot) {
        files.push_back({"flows.csv", flows_csv(summary.workloads)});
    }
    folder.write(files);
    log::info(fmt::format("results are in {}", folder.path().string()));
    return status_of(is_printed && summary.nodes.front().ok());
}

}  // namespace

int run_daemon(Daemon& daemon, int argc, const char* const* argv) {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    return run_command(daemon.about().program, [&] { return run(daemon, parse_options(arguments)); });
}

}  // namespace spindrift::apps
