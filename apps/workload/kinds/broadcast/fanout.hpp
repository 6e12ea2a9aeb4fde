// Sends what a host has of a broadcast on to the hosts after it, as far as each one's window allows.
#pragma once

#include "apps/traffic/buffers.hpp"

namespace spindrift::apps::workload::broadcast {

/// How the messages are cut into pieces, which are numbered through. A piece's immediate counts those up to
/// and including it.
struct Shape {
    std::uint32_t message_size = 0;
    /// Not 0.
    std::uint32_t slice_size = 1;
    /// The most pieces outstanding on one QP.
    std::uint32_t window = 1;

    std::uint32_t slices() const { return message_size == 0 ? 1 : (message_size - 1) / slice_size + 1; }
    Sge sge(const Buffer& buffer, std::uint64_t piece) const {
        const auto offset = static_cast<std::uint32_t>(piece % slices() * slice_size);
        return {buffer.address_at(piece / slices() * message_size) + offset,
                std::min(slice_size, message_size - offset), buffer.key};
    }
};

class Fanout {
public:
    struct Outlet {
        Qpn qpn = 0;
        Buffer remote;
        Operation operation = Operation::write;
        std::uint64_t posted = 0;
        std::uint64_t completed = posted;
    };

    /// If it `takes_turns`, each piece has the link to itself, so that its receiver can pass it on soonest.
    Fanout(Device& device, const Shape& shape, const Buffer& buffer, bool takes_turns)
        : device_(device), shape_(shape), buffer_(buffer), takes_turns_(takes_turns) {}

    /// The highest rank is served first: in a binomial tree it has the most hosts behind it.
    void add(std::uint32_t rank, const Outlet& outlet);
    void remove(std::uint32_t rank) { outlets_.erase(rank); }

    /// The host now has this many pieces.
    void offer(std::uint64_t pieces);
    /// A piece has been acknowledged. Says how many that outlet has now.
    std::uint64_t complete(std::uint32_t rank);

    void advance();
    Time next_deadline() const { return is_waiting_ ? link_free_at_ : Time::never(); }

private:
    bool can_post(const Outlet& outlet) const {
        return outlet.posted < pieces_ && outlet.posted - outlet.completed < shape_.window;
    }
    std::uint32_t post(Outlet& outlet);
    void fill(Outlet& outlet);

    Device& device_;
    Shape shape_;
    Buffer buffer_;
    bool takes_turns_;
    bool is_waiting_ = false;
    Time link_free_at_;
    std::uint64_t pieces_ = 0;
    std::map<std::uint32_t, Outlet, std::greater<>> outlets_;
};

}  // namespace spindrift::apps::workload::broadcast
