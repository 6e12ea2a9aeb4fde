#include "rnic_emu/transport/prefetcher.hpp"

namespace spindrift::rnic {
namespace {

using namespace wire;

/// Where the BTH is if the frame is untagged RoCEv2. Null if it is too short for that.
const std::byte* guess_bth(Packet packet) {
    const std::span<const std::byte> bytes = packet.stored();
    if (bytes.size() < sizeof(EthernetHeader)) {
        return nullptr;
    }
    const bool is_ipv4 = view_as<EthernetHeader>(packet.data()).type == ethertype::ipv4;
    const std::size_t offset =
        sizeof(EthernetHeader) + (is_ipv4 ? sizeof(Ipv4Header) : sizeof(Ipv6Header)) + sizeof(UdpHeader);
    return bytes.size() >= offset + sizeof(Bth) ? &bytes[offset] : nullptr;
}

}  // namespace

void Prefetcher::before_burst(std::span<const Packet> burst) const {
    std::array<const QueuePair*, max_burst> requesters;
    std::size_t count = 0;
    for (const Packet packet : burst) {
        const std::byte* header = guess_bth(packet);
        const Bth bth = header != nullptr ? load<Bth>(header) : Bth{};
        const QueuePair* qp = qps_.guess(bth.destination_qpn());
        if (qp == nullptr) {
            continue;
        }
        prefetch(*qp);
        const OpcodeTraits kind = traits(bth.opcode);
        if (kind.is_response()) {
            requesters[count++] = qp;
        } else if (kind.kind == PacketKind::write && kind.first &&
                   header + sizeof(Bth) + sizeof(Reth) <= packet.data() + packet.stored().size()) {
            regions_.prefetch(load<Reth>(header + sizeof(Bth)).rkey.get());
        }
    }
    for (const QueuePair* qp : std::span{requesters}.first(count)) {
        // The oldest request completes, and its client posts another.
        qp->send_queue.prefetch(0);
        qp->send_queue.prefetch(qp->send_queue.size());
    }
}

void Prefetcher::on_turn(const QueuePair& qp) {
    if (followers_.size() < qps_.used_end()) [[unlikely]] {
        followers_.resize(qps_.used_end());
    }
    if (served_slots_[turn_ % lead] == qp.slot()) {
        return;
    }
    const std::uint32_t place = ++turn_ % lead;
    followers_[served_slots_[place]] = qp.qpn;
    served_slots_[place] = qp.slot();
    expected_[place] = followers_[qp.slot()];

    if (const QueuePair* far = qps_.guess(expected_[place])) {
        prefetch(*far);
    }
    if (const QueuePair* nearer = qps_.guess(expected_[(turn_ - 3) % lead])) {
        // The one after it decides whether the QP stays ready.
        nearer->send_queue.prefetch(nearer->requester.cursor);
        nearer->send_queue.prefetch(nearer->requester.cursor + 1);
    }
    const QueuePair* near = qps_.guess(expected_[(turn_ - 6) % lead]);
    if (near != nullptr && near->requester.cursor < near->send_queue.size()) {
        const SendEntry& entry = near->send_queue[near->requester.cursor];
        near->send_queue.for_each_piece(entry, 0, std::min(entry.length, 1U),
                                        [&](Key key, std::uint64_t /*address*/, std::uint32_t /*length*/) {
                                            regions_.prefetch(key);
                                            return true;
                                        });
    }
}

}  // namespace spindrift::rnic
