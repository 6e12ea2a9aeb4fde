#include "apps/control/socket.hpp"

#include <array>

#include "apps/control/protocol.hpp"

namespace spindrift::apps {

ControlSocket::ControlSocket(const std::string& name)
    : listener_(prepare_node_file(name, control_doorway.suffix), control_doorway.socket_type) {}

void ControlSocket::serve(Time now, const Answer& answer) {
    for (std::size_t count = 0; count < max_clients; ++count) {
        os::Descriptor socket = listener_.accept();
        if (!socket) {
            break;
        }
        if (const uid_t user = os::peer_of(socket.get()).uid; user == geteuid() || user == 0) {
            clients_.push_back({std::move(socket), now + patience});
        }
    }
    clients_.remove_if([&](Client& client) { return !serve(client, now, answer); });
    // Those that are stuck make room for the new.
    while (clients_.size() > max_clients) {
        clients_.pop_front();
    }
}

bool ControlSocket::serve(Client& client, Time now, const Answer& answer) {
    std::array<char, 4096> room{};
    while (!client.is_answered) {
        const ssize_t length = read(client.socket.get(), room.data(), room.size());
        if (length < 0) {
            return errno == EAGAIN && now < client.deadline;
        }
        client.bytes.append(room.data(), length);
        if (length == 0 || client.bytes.size() > max_request_bytes) {
            client.bytes = length == 0 ? answer(client.bytes) : "2a command has at most 64 KiB";
            client.is_answered = true;
        }
    }
    while (client.sent < client.bytes.size()) {
        const ssize_t length = os::send_message(client.socket.get(),
                                                std::as_bytes(std::span{client.bytes}).subspan(client.sent));
        if (length < 0) {
            return errno == EAGAIN && now < client.deadline;
        }
        client.sent += length;
        client.deadline = now + patience;
    }
    return false;
}

}  // namespace spindrift::apps
