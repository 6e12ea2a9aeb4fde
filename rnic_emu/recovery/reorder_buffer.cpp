#include "rnic_emu/recovery/reorder_buffer.hpp"

namespace spindrift::rnic::recovery {

ReorderBuffer::~ReorderBuffer() {
    for (RingQueue<Held>& each : lines_) {
        while (!each.empty()) {
            pool_.release(pop(each));
        }
    }
}

RingQueue<ReorderBuffer::Held>& ReorderBuffer::line(std::uint32_t slot, Gap gap) {
    const std::size_t index = std::size_t{slot} * 2 + (gap == Gap::responses ? 1 : 0);
    if (index >= lines_.size()) [[unlikely]] {
        lines_.resize(index + 1);
    }
    return lines_[index];
}

void ReorderBuffer::hold(std::uint32_t slot, Gap gap, Psn psn, Packet packet) {
    RingQueue<Held>& held = line(slot, gap);
    held.grow_back();
    std::uint32_t place = held.size() - 1;
    for (; place > 0 && held[place - 1].psn - psn > 0; --place) {
        held[place] = held[place - 1];
    }
    held[place] = {psn, packet};
    from_burst_.push_back(packet);
    ++packets_;
    peak_bytes_ = std::max(peak_bytes_, bytes_ += packet.length());
}

Packet ReorderBuffer::pop(RingQueue<Held>& line) {
    const Packet packet = line.pop_front().packet;
    --packets_;
    bytes_ -= packet.length();
    return packet;
}

Packet ReorderBuffer::take(std::uint32_t slot, Gap gap, Psn psn) {
    RingQueue<Held>& held = line(slot, gap);
    while (!held.empty() && held.front().psn - psn < 0) {
        pool_.release(pop(held));
    }
    return !held.empty() && held.front().psn == psn ? taken_.emplace_back(pop(held)) : Packet{};
}

void ReorderBuffer::discard(std::uint32_t slot, Gap gap) {
    for (RingQueue<Held>& held = line(slot, gap); !held.empty();) {
        pool_.release(pop(held));
    }
}

std::span<Packet> ReorderBuffer::settle(std::span<Packet> burst) {
    std::size_t others = 0;
    auto next_held = from_burst_.begin();
    for (const Packet packet : burst) {
        if (next_held != from_burst_.end() && next_held->mbuf() == packet.mbuf()) {
            ++next_held;
        } else {
            burst[others++] = packet;
        }
    }
    from_burst_.clear();
    for (const Packet packet : taken_) {
        pool_.release(packet);
    }
    taken_.clear();
    return burst.first(others);
}

}  // namespace spindrift::rnic::recovery
