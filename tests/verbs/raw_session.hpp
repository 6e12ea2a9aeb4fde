// A program's connection to its RNIC without the library, and so without the library's checks.
#pragma once

#include <sys/prctl.h>

#include "common/os/shared_memory.hpp"
#include "rnic_emu/verbs/call.hpp"
#include "tests/verbs/cases.hpp"

namespace spindrift::test {

namespace verbs = rnic::verbs;

struct RawSession {
    RawSession() : socket(os::connect_to(REQUIRE(std::getenv(verbs::variable::socket)), verbs::socket_type)) {
        prctl(PR_SET_PTRACER, os::peer_of(socket.get()).pid);
        address = get(verbs::Describe{}).gids[0].address;
        std::array<os::Descriptor, 2> passed;
        get(verbs::Open{.weight = 1, .probe_address = reinterpret_cast<std::uintptr_t>(this)}, passed);
        doorbells = {passed[0], sizeof(verbs::Doorbells)};
    }

    template <typename Command>
    int error_of(const Command& command) const {
        return verbs::call(socket.get(), command).error;
    }

    /// The command must succeed.
    template <typename Command>
    typename verbs::ReplyTo<Command>::Type get(const Command& command,
                                               std::span<os::Descriptor> passed = {}) const {
        const auto response = verbs::call(socket.get(), command, passed);
        errno = response.error;
        REQUIRE(response.error == 0);
        return response.reply;
    }

    os::Descriptor socket;
    os::Mapping doorbells;
    wire::IpAddress address{};
};

}  // namespace spindrift::test
