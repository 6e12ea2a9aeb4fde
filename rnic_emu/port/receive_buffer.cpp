#include "rnic_emu/port/receive_buffer.hpp"

namespace spindrift::rnic {

ReceiveBuffer::ReceiveBuffer(const Settings& settings, const Environment& environment, PrioritySet lossless,
                             const Port& port, PauseSender& pauses, PacketPool& pool, Drops& drops)
    : priorities_(port.priorities()),
      pauses_(pauses),
      pool_(pool),
      drops_(drops),
      host_(settings.host_rate, environment.shaper_slack),
      lossless_(settings.pfc.enabled && port.settings().link.pauses != Pauses::none ? lossless : 0),
      threshold_(settings.receive_buffer.count),
      headroom_(port.settings()
                    .link
                    .headroom(port.settings().link.speed.value_or(port.settings().nominal_rate()),
                              port.settings().mtu + 18)
                    .count) {}

ReceiveBuffer::~ReceiveBuffer() {
    while (!waiting_.empty()) {
        pool_.release(waiting_.pop_front());
    }
}

std::span<Packet> ReceiveBuffer::admit(std::span<Packet> burst) {
    std::size_t others = 0;
    for (const Packet packet : burst) {
        wire::Frame frame;
        if (packet.parse(frame) != wire::ParseError::none || !frame.is_roce ||
            !wire::is_rc(frame.bth().opcode)) {
            burst[others++] = packet;
            continue;
        }
        const Priority priority = priorities_.of(frame);
        const bool is_lossless = (lossless_ >> priority & 1) != 0;
        if (bytes_[priority] + packet.length() > threshold_ + (is_lossless ? headroom_ : 0)) {
            ++drops_.buffer_full;
            pool_.release(packet);
            continue;
        }
        packet.set_note(priority);
        waiting_.push_back(packet);
        bytes_[priority] += packet.length();
        if (is_lossless && bytes_[priority] > threshold_) {
            pauses_.pause(priority);
        }
    }
    return burst.first(others);
}

std::size_t ReceiveBuffer::take(Time now, std::span<Packet> room) {
    std::size_t count = 0;
    while (count < room.size() && next_departure() <= now) {
        const Packet packet = room[count++] = waiting_.pop_front();
        const auto priority = packet.note<Priority>();
        host_.send(now, packet.length());
        bytes_[priority] -= packet.length();
        if (bytes_[priority] <= threshold_ / 2 && pauses_.is_pausing(priority)) {
            pauses_.resume(priority);
        }
    }
    return count;
}

}  // namespace spindrift::rnic
