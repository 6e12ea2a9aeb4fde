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
    struct Guess {
        Qpn qpn;
        Key rkey;
        bool is_response;
    };
    std::array<Guess, max_burst> room;
    const std::span guesses = std::span{room}.first(burst.size());
    for (std::size_t index = 0; index < burst.size(); ++index) {
        const std::span<const std::byte> bytes = burst[index].stored();
        const std::byte* header = guess_bth(burst[index]);
        const Bth bth = header != nullptr ? load<Bth>(header) : Bth{};
        const OpcodeTraits kind = traits(bth.opcode);
        const bool has_reth = kind.kind == PacketKind::write && kind.first &&
                              header + sizeof(Bth) + sizeof(Reth) <= bytes.data() + bytes.size();
        guesses[index] = {bth.destination_qpn(), has_reth ? load<Reth>(header + sizeof(Bth)).rkey.get() : 0,
                          kind.is_response()};
        qps_.prefetch_slot(guesses[index].qpn);
        regions_.prefetch_slot(guesses[index].rkey);
    }
    for (const Guess& guess : guesses) {
        if (const QueuePair* qp = qps_.guess(guess.qpn)) {
            prefetch(*qp);
        }
        regions_.prefetch(guess.rkey);
    }
    for (const Guess& guess : guesses) {
        if (const QueuePair* qp = guess.is_response ? qps_.guess(guess.qpn) : nullptr) {
            // The oldest request completes, the next is looked at, and the client posts another.
            qp->send_queue.prefetch(0);
            qp->send_queue.prefetch(1);
            qp->send_queue.prefetch(qp->send_queue.size());
        }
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

    // Each step is for a QP that is some turns nearer, and reads only what the step before has fetched.
    const auto in_turns = [&](std::uint32_t turns) { return expected_[(turn_ + turns) % lead]; };
    const auto key_of = [&](std::uint32_t turns) {
        const QueuePair* next = qps_.guess(in_turns(turns));
        return next != nullptr && next->requester.cursor < next->send_queue.size()
                   ? next->send_queue.first_sge(next->send_queue[next->requester.cursor]).lkey
                   : Key{0};
    };
    qps_.prefetch_slot(in_turns(lead));
    if (const QueuePair* far = qps_.guess(in_turns(13))) {
        prefetch(*far);
        __builtin_prefetch(&followers_[QueuePair::slot_of(in_turns(13))]);
    }
    if (const QueuePair* nearer = qps_.guess(in_turns(9))) {
        // The one after it decides whether the QP stays ready.
        nearer->send_queue.prefetch(nearer->requester.cursor);
        nearer->send_queue.prefetch(nearer->requester.cursor + 1);
    }
    regions_.prefetch_slot(key_of(5));
    regions_.prefetch(key_of(3));
}

}  // namespace spindrift::rnic
