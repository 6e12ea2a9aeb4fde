// The FCT of one message on the idle fabric, which slowdown is measured against. See docs/topologies.md.
#pragma once

#include "apps/fabric/topology.hpp"

namespace spindrift::apps {

struct IdealMessage {
    enum class Op : std::uint8_t { send, write, read };

    Op op = Op::write;
    std::uint64_t bytes = 0;
    bool immediate = false;
};

/// The RNIC settings that an idle fabric's FCT depends on.
struct IdealFraming {
    std::uint32_t path_mtu = 1024;
    std::uint32_t ack_every = 1;
    bool vlan_tagged = false;
};

class IdealTime {
public:
    IdealTime(const Topology& topology, const IdealFraming& framing);

    /// From the post until the last bit of the last ACK or READ response is at the requester. The two are
    /// different hosts. Any thread may call it.
    Duration fct(NodeId requester, NodeId responder, const IdealMessage& message) const;

    /// The links between two leaves, in order.
    struct Path {
        std::vector<Rate> rates;
        Duration delay;

        bool operator==(const Path&) const = default;
    };

private:
    struct Access {
        std::uint32_t leaf_index;
        Rate rate;
        Duration delay;
    };

    IdealFraming framing_;
    std::uint32_t leaf_count_;
    std::vector<Access> hosts_;
    /// Each holds the shortest paths between two leaves that are the fastest for some size: mostly one.
    std::vector<std::vector<Path>> choices_;
    /// For each pair of leaves, an index into `choices_`.
    std::vector<std::uint32_t> choice_of_pair_;
};

}  // namespace spindrift::apps
