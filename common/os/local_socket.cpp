#include "common/os/local_socket.hpp"

#include <array>
#include <cstring>
#include <system_error>

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/un.h>

namespace spindrift::os {
namespace {

bool is_abstract(const std::string& path) {
    return path.starts_with('\0');
}

/// Calls bind or connect. A long path is reached through a descriptor of its folder.
int with_address(int (*call)(int, const sockaddr*, socklen_t), int socket, std::string path) {
    sockaddr_un address{.sun_family = AF_UNIX};
    Descriptor folder;
    if (const std::size_t slash = path.rfind('/');
        path.size() >= sizeof address.sun_path && slash != std::string::npos) {
        folder = Descriptor{open(path.substr(0, slash).c_str(), O_PATH | O_CLOEXEC)};
        path = "/proc/self/fd/" + std::to_string(folder.get()) + path.substr(slash);
    }
    if (path.size() >= sizeof address.sun_path) {
        errno = ENAMETOOLONG;
        return -1;
    }
    path.copy(address.sun_path, sizeof address.sun_path - 1);
    const std::size_t length =
        is_abstract(path) ? offsetof(sockaddr_un, sun_path) + path.size() : sizeof address;
    return call(socket, reinterpret_cast<const sockaddr*>(&address), static_cast<socklen_t>(length));
}

using ControlRoom = std::array<std::byte, CMSG_SPACE(max_passed_descriptors * sizeof(int))>;

}  // namespace

Descriptor connect_to(const std::string& path, int type) {
    Descriptor made{socket(AF_UNIX, type | SOCK_CLOEXEC, 0)};
    return made && with_address(connect, made.get(), path) == 0 ? std::move(made) : Descriptor{};
}

Listener::Listener(std::string path, int type, mode_t mode)
    : path_(std::move(path)), socket_(socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) {
    if (!is_abstract(path_) && !connect_to(path_, type | SOCK_NONBLOCK) && errno == ECONNREFUSED) {
        unlink(path_.c_str());
    }
    // Linux gives the file the socket's own mode.
    if (fchmod(socket_.get(), mode) != 0 || with_address(bind, socket_.get(), path_) != 0 ||
        listen(socket_.get(), SOMAXCONN) != 0) {
        throw std::system_error{errno, std::generic_category(), "cannot listen on " + path_};
    }
}

Listener::~Listener() {
    unlink(path_.c_str());
}

Descriptor Listener::accept() const {
    return Descriptor{accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)};
}

ucred peer_of(int socket) {
    ucred peer{};
    socklen_t length = sizeof peer;
    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &length);
    return peer;
}

ssize_t send_message(int socket, std::span<const std::byte> bytes, std::span<const Descriptor> passed) {
    iovec data{const_cast<std::byte*>(bytes.data()), bytes.size()};
    msghdr message{.msg_iov = &data, .msg_iovlen = 1};
    alignas(cmsghdr) ControlRoom room{};
    if (passed.size() > max_passed_descriptors) {
        errno = EINVAL;
        return -1;
    }
    if (!passed.empty()) {
        message.msg_control = room.data();
        message.msg_controllen = CMSG_SPACE(passed.size() * sizeof(int));
        cmsghdr* control = CMSG_FIRSTHDR(&message);
        control->cmsg_len = CMSG_LEN(passed.size() * sizeof(int));
        control->cmsg_level = SOL_SOCKET;
        control->cmsg_type = SCM_RIGHTS;
        for (std::size_t index = 0; index < passed.size(); ++index) {
            const int number = passed[index].get();
            std::memcpy(CMSG_DATA(control) + index * sizeof number, &number, sizeof number);
        }
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
}

ssize_t receive_message(int socket, std::span<std::byte> room, std::span<Descriptor> passed) {
    iovec data{room.data(), room.size()};
    alignas(cmsghdr) ControlRoom control_room{};
    msghdr message{.msg_iov = &data,
                   .msg_iovlen = 1,
                   .msg_control = control_room.data(),
                   .msg_controllen = passed.empty() ? 0 : control_room.size()};
    const ssize_t length = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
    const cmsghdr* control = length >= 0 ? CMSG_FIRSTHDR(&message) : nullptr;
    const std::size_t count = control != nullptr ? (control->cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0;
    for (std::size_t index = 0; index < count; ++index) {
        int number = -1;
        std::memcpy(&number, CMSG_DATA(control) + index * sizeof number, sizeof number);
        if (Descriptor received{number}; index < passed.size()) {
            passed[index] = std::move(received);
        }
    }
    return length;
}

}  // namespace spindrift::os
