// Serves verbs programs and a tap on a host's RNIC.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "common/core/engine.hpp"
#include "common/os/local_socket.hpp"
#include "rnic_emu/api/resources.hpp"

namespace spindrift::rnic {
class Device;
}

namespace spindrift::rnic::verbs {

struct Description;

/// Without a cause, the status has the failure.
using FailureLog = std::function<void(Qpn qpn, const QpStatus& status, std::string_view cause)>;
using HostTest = std::function<bool(const wire::IpAddress& address)>;

struct ServerSettings {
    /// Null for no programs.
    std::unique_ptr<os::Listener> listener;
    std::optional<std::string> tap;
    bool is_in_scenario = false;
    std::uint32_t device_count = 1;
    FailureLog log = [](Qpn /*qpn*/, const QpStatus& /*status*/, std::string_view /*cause*/) {};
    /// A scenario knows all its hosts. Elsewhere only a silent next hop shows that one is absent.
    HostTest is_host = [](const wire::IpAddress& /*address*/) { return true; };
};

/// What the programs of one workload have done.
struct Usage {
    /// Their sends that have completed, and the payload of those.
    std::uint64_t messages = 0;
    std::uint64_t bytes = 0;
    /// Some request has gone to another RNIC, or has come from one.
    bool has_crossed = false;
};

/// The live driver drives it in place of the host. The virtual one drives the host itself, and whoever keeps
/// the programs in step calls `serve`, as a job on the host's node.
class Server : public Engine {
public:
    virtual const Description& description() const = 0;
    /// Readable while a command waits, or a program has ended.
    virtual int descriptor() const = 0;
    virtual bool has_requests() const = 0;
    /// For a program, since the last `serve`: a completion, an event, or a change in its memory.
    virtual bool has_news() const = 0;
    virtual Time next_timer() const = 0;
    virtual void serve(Time now, bool takes_commands) = 0;

    /// A scenario starts servers and clients together, so a request that finds no listener waits for one.
    virtual void expect_listeners() = 0;
    /// It counts from the first call for that workload on.
    virtual Usage usage(std::uint32_t program) = 0;

protected:
    using Engine::Engine;
};

/// Unlike the engines it makes system calls, none of which blocks. The host must outlive it. Throws
/// `std::system_error`.
std::unique_ptr<Server> make_server(Engine& host, Device& device, ServerSettings settings);

}  // namespace spindrift::rnic::verbs
