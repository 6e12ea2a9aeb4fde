#include "apps/topology/ideal_time.hpp"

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
Duration acknowledge_both(Passage passage, const Way& way) {
    way.each_rate([&](Rate rate) {
        const Duration each = time_on(rate, link_bytes(Opcode::acknowledge, 0));
        passage.before_last += each;
        passage.last = std::max(passage.last, passage.before_last) + each;
    });
    return passage.last;
}

/// The least time that one frame takes from leaf to leaf.
Duration cross(const Ways& ways, std::uint32_t bytes) {
    Duration best{std::numeric_limits<std::int64_t>::max()};
    for (const PathTiming& path : ways.fastest) {
        Duration time = path.delay;
        for (const Rate rate : path.rates) {
            time += time_on(rate, bytes);
        }
        best = std::min(best, time);
    }
    return best;
}

/// Over several paths frames pass each other. However they are spread, each has to cross by itself, and all
/// have to get through the first link, the fabric and the last link.
Duration spread(const Train& train, Rate out, const Ways& ways, Rate width, Rate in) {
    const std::uint64_t full = train.count > 1 ? train.first + (train.count - 2) * train.middle : 0;
    const std::uint64_t all = full + train.last;
    const auto at_far_leaf = [&](std::uint64_t sent, std::uint32_t frame) {
        return time_on(out, sent) + cross(ways, frame);
    };
    const Duration last = at_far_leaf(all, train.last);
    const Duration floor = last + time_on(in, train.last);
    if (train.count == 1) {
        return floor;
    }
    const std::uint32_t before_last = train.count > 2 ? train.middle : train.first;
    // Only the first frame, the second and the last can be the earliest.
    const Duration earliest_full =
        std::min(at_far_leaf(train.first, train.first), at_far_leaf(train.first + before_last, before_last));
    const Duration delay = cross(ways, 0);
    return std::max({floor, at_far_leaf(full, before_last) + time_on(in, before_last),
                     earliest_full + time_on(in, full), std::min(earliest_full, last) + time_on(in, all),
                     time_on(out, train.first) + time_on(width, all) + delay +
                         time_on(in, std::min(train.middle, train.last))});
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

Duration IdealTime::one_way(NodeId from, NodeId to, const IdealMessage& message) const {
    const Access& near = hosts_[from];
    const Access& far = hosts_[to];
    const Ways& there = paths_.between(near.leaf_index, far.leaf_index);
    const Train data = data_train(framing_, message);
    if (there.width) {
        const Rate width = std::min(*there.width, *paths_.between(far.leaf_index, near.leaf_index).width);
        return spread(data, near.rate, there, width, far.rate) + near.delay + far.delay;
    }
    const PathTiming& path = there.fastest.front();
    return carry(data, {near.rate, path, far.rate}).last + path.delay + near.delay + far.delay;
}

Duration IdealTime::fct(NodeId requester, NodeId responder, const IdealMessage& message) const {
    const Access& near = hosts_[requester];
    const Access& far = hosts_[responder];
    const Ways& there = paths_.between(near.leaf_index, far.leaf_index);
    const auto one_frame = [&](Opcode opcode) {
        const std::uint32_t bytes = link_bytes(opcode, 0);
        return time_on(near.rate, bytes) + near.delay + cross(there, bytes) + time_on(far.rate, bytes) +
               far.delay;
    };
    if (message.op == IdealMessage::Op::read) {
        return one_frame(Opcode::read_request) + one_way(responder, requester, message);
    }
    const Train data = data_train(framing_, message);
    if (there.width || data.count == 1 || framing_.ack_every > 1) {
        return one_way(requester, responder, message) + one_frame(Opcode::acknowledge);
    }
    const PathTiming& path = there.fastest.front();
    const PathTiming& back = paths_.between(far.leaf_index, near.leaf_index).fastest.front();
    return acknowledge_both(carry(data, {near.rate, path, far.rate}), {far.rate, back, near.rate}) +
           (near.delay + path.delay + far.delay) * 2;
}

}  // namespace spindrift::apps
