// Unix sockets. A failure gives an empty descriptor or a negative count, with `errno` set.
#pragma once

#include <cstddef>
#include <span>
#include <string>

#include <sys/socket.h>
#include <sys/stat.h>

#include "common/os/descriptor.hpp"

namespace spindrift::os {

/// The path may be longer than a socket address holds. One that begins with a zero byte is abstract. `type`
/// is as for socket(2).
Descriptor connect_to(const std::string& path, int type);

/// A socket that does not block, and is removed again.
class Listener {
public:
    /// Replaces a socket that nobody listens on. Throws `std::system_error`, with `address_in_use` if
    /// somebody does.
    Listener(std::string path, int type, mode_t mode = S_IRUSR | S_IWUSR);
    Listener(const Listener&) = delete;
    Listener& operator=(const Listener&) = delete;
    ~Listener();

    int descriptor() const { return socket_.get(); }
    /// One that does not block either.
    Descriptor accept() const;

private:
    std::string path_;
    Descriptor socket_;
};

/// Who is at the other end. The pid is 0 if that is unknown, as for a process in another pid namespace.
ucred peer_of(int socket);

inline constexpr std::size_t max_passed_descriptors = 2;

ssize_t send_message(int socket, std::span<const std::byte> bytes, std::span<const Descriptor> passed = {});
ssize_t receive_message(int socket, std::span<std::byte> room, std::span<Descriptor> passed = {});

}  // namespace spindrift::os
