// It uses nothing but `ctl`'s own commands, and makes rates of their counters.
#include <thread>

#include <fmt/core.h>
#include <nlohmann/json.hpp>
#include <sys/ioctl.h>
#include <unistd.h>

#include "apps/cli/command.hpp"
#include "apps/cli/flags.hpp"
#include "apps/cli/table.hpp"
#include "apps/cmd/ctl.hpp"
#include "common/config/text.hpp"

namespace spindrift::apps {
namespace {

using Json = nlohmann::json;

constexpr std::array<Flag, 3> known_flags{{
    {"interval", "T", "the time between two screens (default: 1s)"},
    {"count", "N", "stop after N screens (default: at Ctrl-C)"},
    {"help,h", nullptr, "print this help"},
}};

std::string help() {
    return fmt::format(
        "Usage: spindrift top NODE [OPTION]...\n"
        "Shows a running node's ports and lcores. NODE is a daemon's name, a live scenario's, or "
        "SCENARIO/NODE.\n\n"
        "{}\nExamples:\n  spindrift top tor0\n  spindrift top lab --interval 200ms --count 5\n\n"
        "Exit status: 0 for success, 1 if the node has gone, 2 for bad usage or if it is not there.\n",
        Flags::describe(known_flags));
}

struct Sample {
    explicit Sample(const std::string& node) {
        const auto ask = [&](const char* command) {
            return Json::parse(ask_node(node, true, std::array{std::string{command}}));
        };
        ports = ask("ports");
        lcores = ask("lcores");
        for (const Json& row : ask("drops")) {
            drops[row["reason"]] += row["frames"].get<std::uint64_t>();
        }
    }

    Json ports;
    Json lcores;
    std::map<std::string, std::uint64_t> drops;
};

double per_second(const Json& before, const Json& after, const char* key) {
    return (after[key].get<double>() - before[key].get<double>()) /
           std::max(after["time_s"].get<double>() - before["time_s"].get<double>(), 1e-9);
}

std::string scaled(double value) {
    for (const auto& [unit, letter] : {std::pair{1e9, 'G'}, {1e6, 'M'}, {1e3, 'k'}}) {
        if (value >= unit) {
            return fmt::format("{:.1f}{}", value / unit, letter);
        }
    }
    return fmt::format("{:.0f}", value);
}

std::string bar(double share) {
    constexpr std::size_t width = 10;
    return fmt::format("[{:<{}}] {:3.0f}%",
                       std::string(std::lround(std::clamp(share, 0.0, 1.0) * width), '#'), width,
                       share * 100);
}

std::string heading(const std::string& node, const Sample& before, const Sample& after) {
    std::string text =
        fmt::format("{}, up {:.0f} s\n", config::printable(node), after.lcores[0]["time_s"].get<double>());
    for (std::size_t index = 0; index < after.lcores.size(); ++index) {
        const bool ends_line = index % 3 == 2 || index + 1 == after.lcores.size();
        text += fmt::format("lcore {:<2} {}{}", index,
                            bar(per_second(before.lcores[index], after.lcores[index], "busy_s")),
                            ends_line ? "\n" : "  ");
    }
    std::string drops;
    for (const auto& [reason, count] : after.drops) {
        const std::uint64_t earlier = before.drops.contains(reason) ? before.drops.at(reason) : 0;
        drops += fmt::format("{}{} {} (+{})", drops.empty() ? "" : ", ", reason, count, count - earlier);
    }
    return text + "dropped: " + (drops.empty() ? "nothing" : drops) + "\n\n";
}

/// If they do not all fit, those in trouble and then the busiest.
std::string port_table(const Sample& before, const Sample& after, std::size_t most_rows) {
    const bool has_nodes = after.ports.front()["node"] != after.ports.back()["node"];
    std::vector<std::pair<std::pair<bool, double>, Row>> ranked;
    for (std::size_t index = 0; index < after.ports.size(); ++index) {
        const Json& port = after.ports[index];
        const auto rate = [&](const char* key) { return per_second(before.ports[index], port, key); };
        const std::string name =
            (has_nodes ? port["node"].get<std::string>() + ':' : "") + port["port"].get<std::string>();
        const bool is_in_trouble = port["link"] != "up" || rate("drops") + rate("pause_frames") > 0;
        ranked.push_back(
            {{is_in_trouble, rate("rx_bytes") + rate("tx_bytes")},
             {config::printable(name) + (port["link"] == "up" ? "" : " (down)"), scaled(rate("rx_bytes") * 8),
              scaled(rate("tx_bytes") * 8), scaled(rate("rx_packets")), scaled(rate("tx_packets")),
              scaled(port["queued_bytes"]), scaled(rate("pause_frames")),
              fmt::format("{:.0f}%", rate("paused_ns") * 1e-7), scaled(rate("ecn_marked")),
              scaled(rate("drops"))}});
    }
    std::string rest;
    if (ranked.size() > most_rows) {
        std::ranges::stable_sort(ranked, std::greater{}, [](const auto& row) { return row.first; });
        rest = fmt::format("and {} quieter ports\n", ranked.size() - most_rows);
        ranked.resize(most_rows);
    }
    std::vector<Row> rows{{"", "rx", "tx", "rx", "tx", "queue", "pause", "time", "marks", "drops"},
                          {"port", "bit/s", "bit/s", "pkt/s", "pkt/s", "bytes", "/s", "paused", "/s", "/s"}};
    for (auto& [rank, row] : ranked) {
        rows.push_back(std::move(row));
    }
    return format_table(rows) + rest;
}

std::string screen(const std::string& node, const Sample& before, const Sample& after) {
    const std::string top = heading(node, before, after);
    winsize terminal{};
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &terminal) != 0 || terminal.ws_row == 0) {
        return top + port_table(before, after, SIZE_MAX) + '\n';
    }
    const std::ptrdiff_t rows =
        std::max<std::ptrdiff_t>(terminal.ws_row - std::ranges::count(top, '\n') - 4, 1);
    // Home and clear, with long lines cut rather than wrapped.
    return "\x1b[H\x1b[J\x1b[?7l" + top + port_table(before, after, rows) + "\x1b[?7h";
}

ExitStatus run(std::span<const std::string> arguments) {
    const Flags flags{known_flags, arguments, "spindrift top --help"};
    if (flags.has("help")) {
        return status_of(print(help()));
    }
    const Duration interval = flags.duration("interval").value_or(seconds(1));
    if (flags.words().size() != 1 || interval < milliseconds(50)) {
        flags.refuse(flags.words().size() != 1 ? "expected one node" : "--interval: expected at least 50ms");
    }
    const std::string& node = flags.words().front();
    Sample before{node};
    for (std::int64_t left = flags.number("count", 1, INT32_MAX).value_or(INT64_MAX); left > 0; --left) {
        std::this_thread::sleep_for(std::chrono::nanoseconds{interval.nanoseconds()});
        std::optional<Sample> after;
        try {
            after.emplace(node);
        } catch (const std::runtime_error&) {
            throw std::runtime_error{config::printable(node) + " has gone"};
        }
        const bool has_restarted = after->lcores[0]["time_s"] < before.lcores[0]["time_s"] ||
                                   after->ports.size() != before.ports.size() ||
                                   after->lcores.size() != before.lcores.size();
        if (!has_restarted && !print(screen(node, before, *after))) {
            return ExitStatus::run_failed;
        }
        before = std::move(*after);
    }
    return ExitStatus::success;
}

}  // namespace

int top_main(std::span<const std::string> arguments) {
    return run_command("spindrift top", [&] { return run(arguments); });
}

}  // namespace spindrift::apps
