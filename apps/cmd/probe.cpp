#include "apps/cmd/probe.hpp"

#include <set>
#include <sstream>

#include <fmt/core.h>

#include "apps/cli/command.hpp"
#include "apps/cli/flags.hpp"
#include "apps/cli/table.hpp"
#include "apps/control/plant.hpp"
#include "apps/keys/node_keys.hpp"
#include "apps/probe/cable_test.hpp"
#include "common/config/document.hpp"
#include "common/driver/dpdk/host_survey.hpp"
#include "common/driver/dpdk/live_driver.hpp"

namespace spindrift::apps {
namespace {

constexpr std::array<Flag, 8> known_flags{{
    {"mtu", "N", "the MTU to test (default: 9000, or the devices' most)"},
    {"speed", "RATE", "fix the link's speed"},
    {"fec", "MODE", "off, auto, baser or rs", false, "off auto baser rs"},
    {"pauses", "MODE", "software, nic or none (default: as the driver can)", false, "software nic none"},
    {"lcores", "CPU,CPU", "poll each port on a CPU of its own"},
    {"duration", "TIME", "of each test of the rate and of an overload (default: 1s)"},
    {"wait", "TIME", "for the link to come up (default: 20s)"},
    {"help,h", nullptr, "print this help"},
}};

std::string help() {
    return fmt::format(
        "Usage: spindrift probe DEVICE DEVICE [OPTION]... [-- EAL ARGS]\n"
        "Tests two ports that are cabled to each other, and gives a remedy for each problem. It floods the\n"
        "cable, so nothing else may be on it.\n\n{}\nExamples:\n"
        "  spindrift probe 0000:3b:00.0 0000:3b:00.1 --lcores 2,3\n"
        "  spindrift probe net_memif0,role=server,socket=probe net_memif1,role=client,socket=probe\n\n"
        "Exit status: 0 if every test passes, 1 if one does not, 2 for bad usage or input.\n",
        Flags::describe(known_flags));
}

/// Reads a flag as a config file's value.
template <typename T>
std::optional<T> read(const Flags& flags, const std::string& what, const std::optional<std::string>& text) {
    try {
        return text ? std::optional{config::Format<T>::read({*text, "."})} : std::nullopt;
    } catch (const config::BadValue& bad) {
        flags.refuse(fmt::format("{}: expected {}, got {}{}{}", what, config::Format<T>::expected(),
                                 config::quote(*text), bad.hint.empty() ? "" : "; ", bad.hint));
    }
}

std::vector<std::uint16_t> read_lcores(const Flags& flags) {
    const std::optional<std::string> text = flags.text("lcores");
    if (!text) {
        return {};
    }
    std::istringstream fields{*text};
    std::uint16_t first = 0;
    std::uint16_t second = 0;
    if (char comma = 0;
        !(fields >> first >> comma >> second) || comma != ',' || !fields.eof() || first == second) {
        flags.refuse("--lcores: expected two CPUs, such as 2,3, got " + config::quote(*text));
    }
    return {first, second};
}

dpdk::LivePlan make_plan(const Flags& flags) {
    constexpr std::uint32_t packets = 1024;
    if (flags.words().size() != 2) {
        flags.refuse("expected two devices");
    }
    dpdk::LivePlan plan{.dpdk = {.lcores = read_lcores(flags)}, .log = log_driver};
    for (const std::string& word : flags.words()) {
        const std::size_t lcore = plan.nodes.size() % plan.dpdk.lcore_count();
        const dpdk::DeviceSpec spec = *read<dpdk::DeviceSpec>(flags, "DEVICE", word);
        plan.nodes.push_back({lcore, packets});
        plan.devices.push_back({.name = spec.name(),
                                .spec = spec,
                                .mtu = flags.number("mtu", 576, 16384),
                                .lcores = {lcore},
                                .nic = {read<Rate>(flags, "--speed", flags.text("speed")),
                                        read<dpdk::Fec>(flags, "--fec", flags.text("fec")),
                                        read<Pauses>(flags, "--pauses", flags.text("pauses"))}});
    }
    if (plan.devices[0].name == plan.devices[1].name) {
        flags.refuse("expected two devices, got " + config::quote(plan.devices[0].name) + " twice");
    }
    return plan;
}

std::array<std::vector<Finding>, 2> run_tests(const dpdk::LivePlan& plan, Duration duration, Duration wait) {
    const Layout layout{.outlets = {{.end = {0, 0}}, {.end = {1, 0}}}};
    const auto driver = dpdk::make_live_driver(plan, layout);
    const auto mac_of = [&](NodeId end) {
        return driver->device(end).mac.value_or(
            wire::MacAddress{{0x02, 0, 0, 0, 0, static_cast<std::uint8_t>(end + 1)}});
    };
    const auto make = [&](NodeId end) {
        return Prober{driver->resources(end).pool, driver->device(end).link, plan.dpdk.shaper_slack,
                      mac_of(end), mac_of(1 - end)};
    };
    std::array ends{make(0), make(1)};
    // The lcores must stop before their engines go, whatever is thrown.
    const std::unique_ptr<Driver, void (*)(Driver*)> stopper{driver.get(),
                                                             [](Driver* running) { running->stop(); }};
    driver->add(0, ends[0]);
    driver->add(1, ends[1]);
    driver->connect(layout);
    driver->start();

    CableTest test{*driver, {&ends.front(), &ends.back()}, duration};
    std::array<std::vector<Finding>, 2> findings{
        {{test.link(0, Time{} + wait)}, {test.link(1, Time{} + wait)}}};
    for (NodeId from = 0; from < 2 && findings[0][0].remedy.empty() && findings[1][0].remedy.empty();
         ++from) {
        std::ranges::move(test.direction(from), std::back_inserter(findings[from]));
    }
    driver->close();
    return findings;
}

ExitStatus run(std::span<const std::string> arguments) {
    const auto separator = std::ranges::find(arguments, "--");
    const Flags flags{known_flags, {arguments.begin(), separator}, "spindrift probe --help"};
    if (flags.has("help")) {
        return status_of(print(help()));
    }
    dpdk::LivePlan plan = make_plan(flags);
    plan.dpdk.eal_arguments.assign(separator + (separator != arguments.end() ? 1 : 0), arguments.end());
    const Duration duration = flags.duration("duration").value_or(seconds(1));
    const Duration wait = flags.duration("wait").value_or(seconds(20));
    ignore_write_signals();
    begin_run({}, "probe", log::Level::warning);
    std::ranges::for_each(dpdk::survey_host(plan.dpdk, plan.devices), log::warning);

    const std::array findings = run_tests(plan, duration, wait);
    std::vector<Row> rows{{"", "from " + plan.devices[0].name, "from " + plan.devices[1].name}};
    std::set<std::string> given;
    std::string remedies;
    for (std::size_t row = 0; row < std::max(findings[0].size(), findings[1].size()); ++row) {
        rows.emplace_back(3, "not tested");
        for (std::size_t from = 0; from < 2; ++from) {
            if (row >= findings[from].size()) {
                continue;
            }
            const Finding& finding = findings[from][row];
            rows.back()[0] = finding.check;
            rows.back()[1 + from] = finding.result;
            if (!finding.remedy.empty() && given.insert(finding.remedy).second) {
                remedies += fmt::format("\n{}: {}", finding.check, finding.remedy);
            }
        }
    }
    const bool is_printed = print(format_table(rows, {true, true, true}) +
                                  (given.empty() ? "\nEvery test passed." : remedies) + '\n');
    return status_of(is_printed && given.empty());
}

}  // namespace

int probe_main(std::span<const std::string> arguments) {
    return run_command("spindrift probe", [&] { return run(arguments); });
}

}  // namespace spindrift::apps
