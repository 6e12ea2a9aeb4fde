// Events for a program to wait for. It sees the end of the file when the RNIC has gone.
#pragma once

#include <cstring>
#include <deque>
#include <vector>

#include "common/os/local_socket.hpp"

namespace spindrift::rnic::verbs {

class Channel {
public:
    /// Gives the program's end, which is empty if there is no descriptor left.
    os::Descriptor open();

    template <typename Event>
    void send(const Event& event) {
        send_bytes(std::as_bytes(std::span{&event, 1}));
    }

    /// Takes back the unread events that `is_chosen`, as the kernel does with those of an object that goes.
    template <typename Event, typename Predicate>
    std::vector<Event> take_back(Predicate is_chosen) {
        recall();
        std::vector<Event> taken;
        std::erase_if(waiting_, [&](const std::vector<std::byte>& bytes) {
            Event event{};
            std::memcpy(&event, bytes.data(), std::min(bytes.size(), sizeof event));
            return bytes.size() == sizeof event && is_chosen(event) && (taken.push_back(event), true);
        });
        flush();
        return taken;
    }

    /// Sends what the socket had no room for.
    void flush();

    /// The program has left so many events unread that one was lost.
    bool has_overflowed() const { return has_overflowed_; }

private:
    static constexpr std::size_t most_waiting = 1U << 16;

    void send_bytes(std::span<const std::byte> bytes);

    /// Moves what the socket holds to the front of `waiting_`.
    void recall();

    os::Descriptor socket_;
    os::Descriptor program_end_;
    std::deque<std::vector<std::byte>> waiting_;
    bool has_overflowed_ = false;
};

}  // namespace spindrift::rnic::verbs
