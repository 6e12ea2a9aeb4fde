#include "apps/cmd/exec.hpp"

#include <cstring>
#include <thread>

#include <fmt/core.h>
#include <sys/prctl.h>

#include "apps/cli/command.hpp"
#include "apps/cli/flags.hpp"
#include "apps/host/sysfs.hpp"
#include "apps/host/verbs_access.hpp"
#include "apps/host/verbs_environment.hpp"
#include "common/config/document.hpp"
#include "common/config/text.hpp"
#include "rnic_emu/verbs/call.hpp"

namespace spindrift::apps {
namespace {

namespace verbs = rnic::verbs;

constexpr std::array<Flag, 6> known_flags{{
    {"rnic", "NODE", "a spindrift-rnic's name, or SCENARIO/HOST of a live run"},
    {"tenant", "NAME", "the tenant of the program's QPs"},
    {"weight", "N", "each QP's weight in that tenant (default: 1)"},
    {"latency-sensitive", nullptr, "the QPs' small messages go first"},
    {"qpn", "N", "number its QPs from N, as a declared multicast group expects"},
    {"help,h", nullptr, "print this help"},
}};

std::string help() {
    return fmt::format(
        "Usage: spindrift exec --rnic NODE [OPTION]... -- PROGRAM [ARGUMENT]...\n"
        "Runs an unmodified verbs program, whose RDMA devices {0}0, {0}1... are that RNIC's "
        "ports.\n\n{1}\nExamples:\n"
        "  spindrift exec --rnic host0 -- ibv_devinfo\n"
        "  spindrift exec --rnic host1 -- ib_write_bw -R\n"
        "  spindrift exec --rnic host0 -- ib_write_bw -R 198.18.0.11\n\n"
        "Exit status: the program's; 2 for bad usage or if it cannot be started.\n",
        verbs::device_stem, Flags::describe(known_flags));
}

/// The link of an RNIC that has just started takes a moment, and programs give up on a port that is down.
verbs::Response<verbs::Describe> describe_when_up(const os::Descriptor& socket) {
    using namespace std::chrono_literals;
    for (auto waited = 0ms;; waited += 20ms) {
        const auto response = verbs::call(socket.get(), verbs::Describe{});
        if (response.error != 0 || response.reply.is_up != 0 || waited >= 2s) {
            return response;
        }
        std::this_thread::sleep_for(20ms);
    }
}

/// Asks what the library will ask, so that a mistake gets a plain message and not the program's.
verbs::Description check_rnic(const std::string& node, const std::string& tenant) {
    const os::Descriptor socket = connect_to_node(node, verbs_doorway);
    const auto [error, description] = describe_when_up(socket);
    if (error != 0) {
        throw config::Error{config::quote(node) +
                            (error == EPROTO ? " is of another version of Spindrift" : " has just stopped")};
    }
    prctl(PR_SET_PTRACER, os::peer_of(socket.get()).pid);
    verbs::Open open{.weight = 1, .probe_address = reinterpret_cast<std::uintptr_t>(&description)};
    tenant.copy(open.tenant.data(), open.tenant.size());
    if (const auto opened = verbs::call(socket.get(), open); opened.error != 0) {
        throw config::Error{fmt::format(
            "{}: {}", node, opened.error == ENODEV ? "it has just stopped" : opened.reply.refusal.data())};
    }
    return description;
}

std::vector<verbs::Description> describe_devices(const std::string& node, const verbs::Description& first) {
    std::vector<verbs::Description> devices{first};
    while (devices.size() < first.device_count) {
        const std::string socket = verbs::socket_of(node_file(node, verbs_doorway.suffix), devices.size());
        devices.push_back(describe_when_up(os::connect_to(socket, verbs_doorway.socket_type)).reply);
    }
    return devices;
}

ExitStatus run(std::span<const std::string> arguments) {
    const auto separator = std::ranges::find(arguments, "--");
    const Flags flags{known_flags, {arguments.begin(), separator}, "spindrift exec --help"};
    if (flags.has("help")) {
        return status_of(print(help()));
    }
    if (!flags.words().empty() || arguments.end() - separator < 2) {
        flags.refuse("the program and its arguments go after --");
    }
    if (!flags.has("rnic")) {
        flags.refuse("--rnic NODE is required");
    }
    const std::string node = *flags.text("rnic");
    const std::string tenant = flags.text("tenant").value_or("");
    const std::int64_t weight = flags.number("weight", 1, rnic::max_weight).value_or(1);
    const std::int64_t first_qpn = flags.number("qpn", 16, 0xfffffe).value_or(0);
    const std::vector<std::string> variables = verbs_variables(node, false);
    write_sysfs(node_file(node, sysfs_suffix), describe_devices(node, check_rnic(node, tenant)));

    const auto set = [](const char* name, const std::string& value) { setenv(name, value.c_str(), 1); };
    for (const std::string& each : variables) {
        set(each.substr(0, each.find('=')).c_str(), each.substr(each.find('=') + 1));
    }
    set(verbs::variable::tenant, tenant);
    set(verbs::variable::weight, std::to_string(weight));
    set(verbs::variable::latency_sensitive, flags.has("latency-sensitive") ? "1" : "0");
    set(verbs::variable::first_qpn, std::to_string(first_qpn));

    std::vector<std::string> words(separator + 1, arguments.end());
    std::vector<char*> pointers(words.size() + 1);
    std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
    execvp(pointers.front(), pointers.data());
    const int error = errno;
    throw config::Error{fmt::format("cannot run {}: {}", config::quote(words.front()), std::strerror(error))};
}

}  // namespace

int exec_main(std::span<const std::string> arguments) {
    return run_command("spindrift exec", [&] { return run(arguments); });
}

}  // namespace spindrift::apps
