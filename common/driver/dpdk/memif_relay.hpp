// Stands between DPDK's memif driver and its peers, on their control socket. No frame passes through it.
//
// When the driver sees its peer go, it unmaps the shared rings at once, on the EAL's interrupt thread, though
// an lcore may be reading them. It has neither a lock nor a callback there. So the relay hears of it first,
// and lets the driver know only when the lcores have let go.
#pragma once

#include <filesystem>
#include <list>

#include <poll.h>

#include "common/driver/dpdk/device_spec.hpp"
#include "common/os/local_socket.hpp"

namespace spindrift::dpdk {

/// Serves one client, or all servers with one socket. It throws `std::system_error`.
class MemifRelay {
public:
    using Id = std::uint32_t;

    explicit MemifRelay(const DeviceSpec& spec);
    MemifRelay(const MemifRelay&) = delete;
    MemifRelay& operator=(const MemifRelay&) = delete;
    ~MemifRelay();

    /// What the driver is to be given, so that it talks to the relay.
    DeviceSpec redirect(DeviceSpec spec) const;

    /// For servers, once the driver has created all of them.
    void listen();
    /// For a client, just before the driver connects. It gives up any earlier attempt. False if there is no
    /// server.
    bool dial();

    void add_descriptors(std::vector<pollfd>& watched) const;
    /// Passes on what has come, without waiting.
    void pump();

    bool is_established(Id id) const;
    bool has_connections() const { return !connections_.empty(); }
    /// No lcore polls this link any more.
    void release(Id id);

private:
    struct Connection {
        enum class State : std::uint8_t {
            /// The driver does not survive a client that leaves before it has been greeted.
            awaiting_greeting,
            negotiating,
            established,
            /// The peer has gone, and the driver does not know yet.
            orphaned,
            over,
        };

        os::Descriptor peer;
        os::Descriptor driver;
        State state = State::negotiating;
        std::optional<Id> id;
    };

    void hide_inner_socket();
    void accept();
    static void pass(Connection& connection, bool is_from_peer);

    DeviceSpec spec_;
    ControlSocket outer_;
    /// The inner socket has a name only while it is made, so that nobody else can reach it.
    std::filesystem::path folder_;
    os::Descriptor folder_handle_;
    os::Descriptor inner_handle_;
    std::optional<os::Listener> listener_;
    os::Descriptor dialled_;
    std::list<Connection> connections_;
};

}  // namespace spindrift::dpdk
