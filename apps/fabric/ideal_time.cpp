#include "apps/fabric/ideal_time.hpp"

#include <algorithm>

#include "common/wire/ethernet.hpp"
#include "common/wire/ip.hpp"
#include "common/wire/opcode.hpp"
#include "common/wire/transport.hpp"

namespace spindrift::apps {
namespace {

using wire::Opcode;

/// Frames that one host sends, by their bytes of link time. All but the first and the last are alike.
struct Train {
    std::uint64_t count = 1;
    std::uint32_t first = 0;
    std::uint32_t middle = 0;
    std::uint32_t last = 0;
};

/// When the last frame of a train, and the one before it, have passed a point.
struct Passage {
    Duration before_last;
    Duration last;
};

/// The links from one host to another.
struct Way {
    Rate out;
    const PathTiming& fabric;
    Rate in;

    template <typename Visit>
    void each_rate(const Visit& visit) const {
        visit(out);
        std::ranges::for_each(fabric.rates, visit);
        visit(in);
    }
};

/// Rounded down as a `Shaper` does, where a byte is not a whole number of ticks.
Duration time_on(Rate rate, std::uint64_t bytes) {
    return {static_cast<std::int64_t>(__uint128_t{bytes} * 8 * Duration::ticks_per_second /
                                      rate.bits_per_second)};
}

std::uint32_t link_bytes(Opcode opcode, std::uint32_t payload) {
    constexpr std::uint32_t icrc_length = 4;
    constexpr std::uint32_t overhead = sizeof(wire::EthernetHeader) + sizeof(wire::Ipv4Header) +
                                       sizeof(wire::UdpHeader) + sizeof(wire::Bth) + icrc_length;
    return wire::link_bytes(overhead + wire::traits(opcode).extension_length + payload +
                            wire::padding_for(payload));
}

Train data_train(const IdealFraming& framing, const IdealMessage& message) {
    const std::uint32_t mtu = framing.path_mtu;
    const std::uint64_t count = std::max<std::uint64_t>(1, (message.bytes + mtu - 1) / mtu);
    const auto frame = [&](bool first, bool last, std::uint32_t payload) {
        const Opcode start = message.op == IdealMessage::Op::write ? Opcode::write_first : Opcode::send_first;
        return link_bytes(message.op == IdealMessage::Op::read
                              ? wire::read_response_opcode(first, last)
                              : wire::segment_opcode(start, first, last, message.immediate),
                          payload);
    };
    return {count, frame(true, false, mtu), frame(false, false, mtu),
            frame(count == 1, true, static_cast<std::uint32_t>(message.bytes - (count - 1) * mtu))};
}

/// A frame leaves a link once it has left the link before, and the frame ahead has left this one. Delays are
/// left out: they add the same to every frame.
Passage carry(const Train& train, const Way& way) {
    Duration first;
    Duration first_middle;
    Passage passage;
    way.each_rate([&](Rate rate) {
        if (train.count > 1) {
            first += time_on(rate, train.first);
        }
        if (train.count > 2) {
            // The middle frames are alike, so they queue here behind the first of them or not at all.
            const Duration each = time_on(rate, train.middle);
            const Duration start = std::max(first_middle, first);
            first_middle = start + each;
            passage.before_last =
                std::max(passage.before_last + each, start + time_on(rate, (train.count - 2) * train.middle));
        } else {
            passage.before_last = first;
        }
        passage.last = std::max(passage.last, passage.before_last) + time_on(rate, train.last);
    });
    return passage;
}

/// A short last packet arrives close behind the one before, so on a slower link its ACK can wait for that
/// one's.
Duration acknowledge(Passage passage, bool is_behind_an_ack, std::uint32_t ack, const Way& way) {
    way.each_rate([&](Rate rate) {
        const Duration each = time_on(rate, ack);
        passage.before_last += each;
        passage.last = (is_behind_an_ack ? std::max(passage.last, passage.before_last) : passage.last) + each;
    });
    return passage.last;
}

}  // namespace

IdealTime::IdealTime(const Topology& topology, const IdealFraming& framing)
    : framing_(framing), paths_(topology) {
    hosts_.reserve(topology.host_count());
    for (NodeId host = 0; host < topology.host_count(); ++host) {
        const Link& link = topology.host_link(host);
        hosts_.push_back({link.b.node - topology.leaf(0), link.rate, link.delay});
    }
}

Duration IdealTime::one_way(NodeId requester, NodeId responder, const IdealMessage& message) const {
    const Access& near = hosts_[requester];
    const Access& far = hosts_[responder];
    const Train data = data_train(framing_, message);
    Duration best{std::numeric_limits<std::int64_t>::max()};
    for (const PathTiming& there : paths_.between(near.leaf_index, far.leaf_index)) {
        best = std::min(best, carry(data, {near.rate, there, far.rate}).last + there.delay);
    }
    return best + near.delay + far.delay;
}

Duration IdealTime::fct(NodeId requester, NodeId responder, const IdealMessage& message) const {
    const Access& near = hosts_[requester];
    const Access& far = hosts_[responder];
    const bool is_read = message.op == IdealMessage::Op::read;
    const Train data = data_train(framing_, message);
    const Train request = is_read ? Train{.last = link_bytes(Opcode::read_request, 0)} : data;
    const std::uint32_t ack = link_bytes(Opcode::acknowledge, 0);
    const bool is_behind_an_ack = data.count > 1 && framing_.ack_every == 1;

    Duration best{std::numeric_limits<std::int64_t>::max()};
    for (const PathTiming& there : paths_.between(near.leaf_index, far.leaf_index)) {
        const Passage arrival = carry(request, {near.rate, there, far.rate});
        for (const PathTiming& back : paths_.between(far.leaf_index, near.leaf_index)) {
            const Way home{far.rate, back, near.rate};
            const Duration sending = is_read ? arrival.last + carry(data, home).last
                                             : acknowledge(arrival, is_behind_an_ack, ack, home);
            best = std::min(best, sending + there.delay + back.delay);
        }
    }
    return best + (near.delay + far.delay) * 2;
}

}  // namespace spindrift::apps
