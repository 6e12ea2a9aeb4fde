#include "rnic_emu/verbs/service/channel.hpp"

#include <array>

#include <fcntl.h>

namespace spindrift::rnic::verbs {

os::Descriptor Channel::open() {
    std::array<int, 2> ends{-1, -1};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) == 0) {
        fcntl(ends[0], F_SETFL, O_NONBLOCK);
        shutdown(ends[0], SHUT_RD);
    }
    socket_ = os::Descriptor{ends[0]};
    program_end_ = os::Descriptor{ends[1]};
    return os::Descriptor{fcntl(ends[1], F_DUPFD_CLOEXEC, 0)};
}

void Channel::recall() {
    std::array<std::byte, 1024> room;
    for (auto place = waiting_.begin();; ++place) {
        const ssize_t length = recv(program_end_.get(), room.data(), room.size(), MSG_DONTWAIT);
        if (length <= 0) {
            return;
        }
        place = waiting_.emplace(place, room.begin(), room.begin() + length);
    }
}

void Channel::send_bytes(std::span<const std::byte> bytes) {
    if (waiting_.empty() && (os::send_message(socket_.get(), bytes) >= 0 || errno == EPIPE)) {
        return;
    }
    has_overflowed_ |= waiting_.size() == most_waiting;
    if (!has_overflowed_) {
        waiting_.emplace_back(bytes.begin(), bytes.end());
    }
}

void Channel::flush() {
    while (!waiting_.empty() && (os::send_message(socket_.get(), waiting_.front()) >= 0 || errno == EPIPE)) {
        waiting_.pop_front();
    }
}

}  // namespace spindrift::rnic::verbs
