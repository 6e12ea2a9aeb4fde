#include "apps/cmd/ctl.hpp"

#include <fmt/core.h>

#include "apps/cli/command.hpp"
#include "apps/cli/flags.hpp"
#include "apps/control/protocol.hpp"
#include "common/config/document.hpp"
#include "common/os/local_socket.hpp"

namespace spindrift::apps {
namespace {

constexpr std::array<Flag, 2> known_flags{{
    {"json", nullptr, "print a list with an object for each row"},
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

Exit status: 0 for success, 1 if the node does not answer, 2 if it refuses or is not there.
)",
                       describe(verbs), Flags::describe(known_flags));
}

ExitStatus run(std::span<const std::string> arguments) {
    const Flags flags{known_flags, arguments, "spindrift ctl --help", verbs};
    if (flags.has("help")) {
        return status_of(print(help()));
    }
    if (flags.words().size() < 2) {
        flags.refuse("a node and a command are required");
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
