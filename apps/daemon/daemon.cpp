#include "apps/daemon/daemon.hpp"

#include <csignal>

#include <fmt/format.h>

#include "apps/cli/command.hpp"
#include "apps/cli/log.hpp"
#include "apps/control/control_plane.hpp"
#include "apps/daemon/daemon_plant.hpp"
#include "apps/output/output_upkeep.hpp"
#include "common/driver/dpdk/host_survey.hpp"
#include "common/driver/dpdk/live_driver.hpp"
#include "common/driver/replay/replay_driver.hpp"

namespace spindrift::apps {
namespace {

std::string help(const Daemon::About& about) {
    return fmt::format(
        "Usage: {} --config FILE [OPTION]... [-- EAL ARGS]\n{}\n\n{}\nExamples:\n{}\n"
        "Exit status: 0 for success, 1 if the run failed, 2 for bad usage or input.\n",
        about.program, about.purpose, describe_options(), about.examples);
}

std::unique_ptr<Driver> make_driver(const NodeConfig& node, const Daemon::Plan& plan, Clock clock,
                                    const OutputFolder& folder) {
    const Placement& placement = plan.placement;
    if (clock == Clock::live) {
        const auto count = static_cast<std::uint32_t>(plan.lcores.size());
        dpdk::LivePlan live{.dpdk = placement.dpdk, .devices = placement.devices, .log = log_driver};
        for (const std::size_t lcore : plan.lcores) {
            live.nodes.push_back({lcore, (plan.packets + count - 1) / count});
        }
        return make_live_driver(live, plan.layout(node, folder));
    }
    std::vector<ReplayedDevice> devices(node.ports.size());
    for (std::size_t port = 0; port < devices.size(); ++port) {
        devices[port] = {node.ports[port].replay, placement.devices[port].mtu.value_or(dpdk::default_mtu)};
    }
    return make_replay_driver(std::move(devices));
}

void log_start(const NodeConfig& node, const Daemon::Plan& plan, Clock clock) {
    const std::string ports = fmt::format("{}", fmt::join(names_of(node.ports), ", "));
    const std::vector<std::uint16_t>& cpus = plan.placement.dpdk.lcores;
    const std::string where = cpus.empty() ? "one lcore" : fmt::format("CPU {}", fmt::join(cpus, ", "));
    log::info(clock == Clock::live ? fmt::format("polling {} on {}", ports, where) : "replaying on " + ports);
}

Daemon::Ending supervise(Daemon& daemon, const Daemon::Plan& plan, Driver& driver, const Options& options,
                         OutputFolder& folder) {
    const NodeConfig& node = daemon.node();
    const Time end = options.duration ? Time{} + *options.duration : Time::never();
    DaemonPlant plant{daemon, plan, driver, options.config, folder};
    std::optional<ControlPlane> control;
    if (options.clock == Clock::live) {
        control.emplace(plant, *node.name, options, daemon.effective_config(), node.operating);
        folder.offer_captures();
    }
    driver.start();
    log_start(node, plan, options.clock);
    while (stop_signal() == 0) {
        if (daemon.watch(driver) || (!driver.has_frames_to_come() && daemon.is_idle())) {
            return Daemon::Ending::finished;
        }
        if (driver.now() >= end) {
            return Daemon::Ending::duration;
        }
        driver.step(end);
        if (control) {
            control->serve();
        }
    }
    log::info(stop_signal() == SIGINT ? "stopping on SIGINT" : "stopping on SIGTERM");
    return Daemon::Ending::signal;
}

/// The engines hold the driver's packets and are called by its lcores, so they go between the two.
class EngineScope {
public:
    EngineScope(Daemon& daemon, Driver& driver) : daemon_(daemon), driver_(driver) {}
    EngineScope(const EngineScope&) = delete;
    EngineScope& operator=(const EngineScope&) = delete;

    ~EngineScope() {
        driver_.stop();
        daemon_.destroy_engines();
    }

private:
    Daemon& daemon_;
    Driver& driver_;
};

Summary run_node(Daemon& daemon, const Daemon::Plan& plan, Driver& driver, const Options& options,
                 OutputFolder& folder) {
    const NodeConfig& node = daemon.node();
    Summary summary{.clock = options.clock, .seed = node.seed, .nodes = {{.name = *node.name}}};
    NodeResult& result = summary.nodes.front();
    {
        const EngineScope scope{daemon, driver};
        daemon.build(driver);
        driver.connect(plan.layout(node, folder));
        daemon.wind_down(driver, supervise(daemon, plan, driver, options, folder));
        driver.stop();
        summary.elapsed = driver.now() - Time{};
        for (std::size_t index = 0; index < node.ports.size(); ++index) {
            const PortReading reading = driver.read_ports(std::array{plan.end_of(index)}).front();
            result.ports.push_back(
                {node.ports[index].name, driver.device(index).mtu, reading.counters, reading.nic});
        }
        daemon.collect(result);
    }
    if (std::ranges::any_of(node.faults,
                            [](const Fault& fault) { return std::holds_alternative<Down>(fault.effect); })) {
        result.blame_faults_for_link_drops();
    }
    result.mbufs_leaked = driver.close();
    if (result.mbufs_leaked > 0) {
        log::error(fmt::format("{} mbufs were never returned", result.mbufs_leaked));
    }
    return summary;
}

OutputFolder::Claims claims_of(const NodeConfig& node, const Daemon::Plan& plan) {
    OutputFolder::Claims claims = claims_of(node);
    claims.results = {"config.toml", "summary.json"};
    if (plan.has_flows) {
        claims.results.insert(claims.results.end(), {"flows.csv", "shares.csv"});
    }
    claims.inputs.insert(claims.inputs.end(), plan.input_files.begin(), plan.input_files.end());
    return claims;
}

ExitStatus run(Daemon& daemon, const Options& options) {
    if (options.action == Options::Action::help) {
        return status_of(print(help(daemon.about())));
    }
    if (options.action == Options::Action::show_version) {
        return status_of(print(fmt::format("{} {}\n", daemon.about().program, version)));
    }

    config::Document document = config::Document::from_file(options.config, options.overrides);
    Daemon::Plan plan = daemon.configure(document, options.config, options.clock);
    const std::filesystem::path out = output_path(options, *daemon.node().name);
    check_capture_files(daemon.node(), out, document);
    plan.placement.dpdk.eal_arguments = options.eal_arguments;
    for (const std::string& warning : document.warnings()) {
        log::warning(warning);
    }
    if (options.action == Options::Action::check) {
        if (options.clock == Clock::live) {
            std::ranges::for_each(dpdk::survey_host(plan.placement.dpdk, plan.placement.devices),
                                  log::warning);
        }
        return status_of(print(with_address_plan(
            with_notes(daemon.effective_config(), document.remarks().notes), daemon.address_plan())));
    }
    log_notes(document.remarks().notes, daemon.node().operating.log_level);

    ignore_write_signals();
    OutputFolder::Claims claims = claims_of(daemon.node(), plan);
    claim_config(options.config, daemon.effective_config(), claims);
    OutputFolder folder{out, std::move(claims)};
    begin_run(options, *daemon.node().name, daemon.node().operating.log_level);
    const auto driver = make_driver(daemon.node(), plan, options.clock, folder);
    Summary summary = run_node(daemon, plan, *driver, options, folder);
    summary.workloads = daemon.workloads(summary.nodes.front());
    summary.tenants = tenant_reports(daemon.tenancy(), summary.workloads);
    const std::vector<std::string> capture_problems = driver->capture_problems();

    // The table comes first, so that a full disk does not lose the result altogether.
    const bool is_printed = print(daemon.report(summary.nodes.front()) + warning_lines(summary));
    report_capture_problems(capture_problems, options.clock);
    std::vector<OutputFolder::File> files{{"config.toml", daemon.effective_config()},
                                          {"summary.json", to_json(summary)}};
    if (plan.has_flows) {
        files.push_back({"flows.csv", flows_csv(summary.workloads)});
        files.push_back({"shares.csv", daemon.shares_csv()});
    }
    folder.write(files);
    log::info(fmt::format("results are in {}", folder.path().string()));
    return status_of(is_printed && capture_problems.empty() && summary.nodes.front().ok());
}

}  // namespace

Layout Daemon::Plan::layout(const NodeConfig& node, const OutputFolder& folder) const {
    Layout layout{.joints = joints};
    for (std::size_t index = 0; index < node.ports.size(); ++index) {
        const NodeConfig::Port& port = node.ports[index];
        Outlet& outlet = layout.outlets.emplace_back(node.outlet_of(port));
        outlet.end = end_of(index);
        outlet.more_ends.assign(ends[index].begin() + 1, ends[index].end());
        outlet.rate = rates[index];
        for (const NodeConfig::Capture& capture : node.captures) {
            if (capture.port == port.name) {
                outlet.in.captures.push_back(folder.drafts() / capture.file_name);
            }
        }
        outlet.out.captures = outlet.in.captures;
        if (port.record) {
            outlet.out.captures.push_back(folder.draft_of(*port.record));
        }
    }
    return layout;
}

int run_daemon(Daemon& daemon, int argc, const char* const* argv) {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    return run_command(daemon.about().program, [&] { return run(daemon, parse_options(arguments)); });
}

}  // namespace spindrift::apps
