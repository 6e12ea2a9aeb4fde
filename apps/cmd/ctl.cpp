#include "apps/cmd/ctl.hpp"

#include <thread>

#include <fmt/format.h>

#include "apps/cli/command.hpp"
#include "apps/cli/flags.hpp"
#include "apps/control/protocol.hpp"
#include "common/config/document.hpp"
#include "common/os/local_socket.hpp"

namespace spindrift::apps {
namespace {

constexpr std::array<Flag, 6> known_flags{{
    {"json", nullptr, "print a list with an object for each row"},
    {"count", "N", "trace: how many packets (default: 5)"},
    {"wait", "TIME", "trace: for how long at most (default: 5s)"},
    {"port", "PORT", "trace: only what comes in by this port, or an RNIC sends by it"},
    {"qp", "QPN", "trace: only what is addressed to this QP, in decimal or as 0x..."},
    {"help,h", nullptr, "print this help"},
}};

constexpr auto verbs = std::to_array<Verb>({
    {"ports", "links, frames, bytes, queued bytes, pauses, marks and drops"},
    {"queues", "each priority that a switch's port has used"},
    {"routes", "prefixes, and which of their ports are up"},
    {"neighbours", "addresses and their MACs"},
    {"groups", "multicast groups, with their members as ADDRESS#QPN"},
    {"qps", "queue pairs"},
    {"tenants", "weights, limits and QPs"},
    {"counters", "every counter, and the drops by reason"},
    {"drops", "the reasons for which anything was dropped"},
    {"xstats", "a NIC's own counters, as its driver names them"},
    {"lcores", "time spent on useful work"},
    {"nodes", "the nodes of a scenario"},
    {"config", "every value in force"},
    {"set KEY=VALUE...", "change routes, faults, tenants, weights, ECN, PFC's alpha or the log level"},
    {"unset KEY...", "remove a table, or give a key its default"},
    {"link PORT down|up", "cut a link, or mend it"},
    {"capture start NAME PORT", "write NAME.pcap in the node's output folder"},
    {"capture stop NAME", "end that file"},
    {"trace [FILTER]...", "the next packets that match a filter of tcpdump's, stage by stage"},
    {"reload", "read the config file again, as on SIGHUP"},
});

std::string help() {
    return fmt::format(R"(Usage: spindrift ctl NODE COMMAND... [--json]
Shows or changes a running node. NODE is a daemon's name, a live scenario's, or SCENARIO/NODE.

Commands:
{}
{}
Examples:
  spindrift ctl tor0 ports
  spindrift ctl tor0 set fault.flaky.kind=loss fault.flaky.port=host1 fault.flaky.probability=0.01
  spindrift ctl lab/leaf0 link spine1 down
  spindrift ctl tor0 trace --port host0 udp port 4791

Exit status: 0 for success, 1 if the node does not answer, 2 if it refuses or is not there.
)",
                       describe(verbs), Flags::describe(known_flags));
}

std::string qpn_of(const Flags& flags) {
    const std::string text = flags.text("qp").value_or("");
    char* end = nullptr;
    const unsigned long qpn = std::strtoul(text.c_str(), &end, text.find_first_of("xX") == 1 ? 16 : 10);
    if (*end != '\0' || qpn > 0xffffff) {
        flags.refuse("--qp: expected a number of 24 bits, such as 17 or 0x000011");
    }
    return text.empty() ? "" : std::to_string(qpn);
}

/// The node's control thread has other work, so this asks until the trace has ended.
std::string trace(const Flags& flags) {
    const std::string& node = flags.words().front();
    const Duration wait = flags.duration("wait").value_or(seconds(5));
    if (wait > max_trace_wait) {
        flags.refuse("--wait: the most is 1min");
    }
    const std::array<std::string, 1 + trace_words> start{
        "trace",
        "start",
        std::to_string(flags.number("count", 1, max_traced_packets).value_or(5)),
        std::to_string(wait.ticks),
        flags.text("port").value_or(""),
        qpn_of(flags),
        fmt::format("{}", fmt::join(std::span{flags.words()}.subspan(2), " "))};
    const std::array<std::string, 3> read{"trace", "read", ask_node(node, false, start)};
    std::string text;
    while ((text = ask_node(node, flags.has("json"), read)).empty()) {
        std::this_thread::sleep_for(std::chrono::milliseconds{10});
    }
    return text;
}

ExitStatus run(std::span<const std::string> arguments) {
    const Flags flags{known_flags, arguments, "spindrift ctl --help", verbs};
    if (flags.has("help")) {
        return status_of(print(help()));
    }
    if (flags.words().size() < 2) {
        flags.refuse("a node and a command are required");
    }
    if (flags.words()[1] == "trace") {
        return status_of(print(trace(flags)));
    }
    for (const std::string name : {"count", "wait", "port", "qp"}) {
        if (flags.has(name)) {
            flags.refuse("--" + name + " is only for `trace`");
        }
    }
    return status_of(
        print(ask_node(flags.words().front(), flags.has("json"), std::span{flags.words()}.subspan(1))));
}

}  // namespace

std::string ask_node(const std::string& node, bool wants_json, std::span<const std::string> command) {
    const std::size_t slash = std::min(node.find('/'), node.size());
    std::string request =
        node.substr(std::min(slash + 1, node.size())) + '\0' + (wants_json ? "json" : "text") + '\0';
    for (const std::string& word : command) {
        request += word + '\0';
    }
    request += end_of_request;
    if (request.size() > max_request_bytes) {
        throw config::Error{"a command has at most 64 KiB"};
    }
    const os::Descriptor socket = connect_to_node(node.substr(0, slash), control_doorway);
    const timeval patience{.tv_sec = 30};
    setsockopt(socket.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    os::send_message(socket.get(), std::as_bytes(std::span{request}));
    shutdown(socket.get(), SHUT_WR);

    std::string response;
    std::array<char, 65536> room{};
    ssize_t length = 0;
    while ((length = os::receive_message(socket.get(), std::as_writable_bytes(std::span{room}))) > 0) {
        response.append(room.data(), length);
    }
    if (length < 0 || response.empty()) {
        throw std::runtime_error{config::quote(node) + " gave no answer"};
    }
    return response.front() == '0' ? response.substr(1) : throw config::Error{response.substr(1)};
}

int ctl_main(std::span<const std::string> arguments) {
    return run_command("spindrift ctl", [&] { return run(arguments); });
}

}  // namespace spindrift::apps
