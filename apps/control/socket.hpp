// The listening end of a control socket. It waits for no client.
#pragma once

#include <functional>
#include <list>
#include <string>

#include "common/core/time.hpp"
#include "common/os/local_socket.hpp"

namespace spindrift::apps {

class ControlSocket {
public:
    using Answer = std::function<std::string(std::string_view request)>;

    /// Throws `std::runtime_error`.
    explicit ControlSocket(const std::string& name);

    /// Reads, answers and writes as far as each client allows.
    void serve(Time now, const Answer& answer);

private:
    static constexpr std::size_t max_clients = 32;
    static constexpr Duration patience = seconds(10);

    struct Client {
        os::Descriptor socket;
        Time deadline;
        /// The request so far, and then the response.
        std::string bytes;
        std::size_t sent = 0;
        bool is_answered = false;
    };

    /// False when it is done with.
    static bool serve(Client& client, Time now, const Answer& answer);

    os::Listener listener_;
    std::list<Client> clients_;
};

}  // namespace spindrift::apps
