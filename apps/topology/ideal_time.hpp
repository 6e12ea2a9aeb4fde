// The least FCT that any scheme can give one message on the idle fabric, which slowdown is measured against.
// See docs/guides/topologies.md.
#pragma once

#include "apps/topology/routing_paths.hpp"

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
};

class IdealTime {
public:
    IdealTime(const Topology& topology, const IdealFraming& framing);

    bool has_path(NodeId from, NodeId to) const {
        return !paths_.between(hosts_[from].leaf_index, hosts_[to].leaf_index).fastest.empty();
    }

    /// From the post until the last bit of the last ACK or READ response is at the requester. The two are
    /// different hosts.
    Duration fct(NodeId requester, NodeId responder, const IdealMessage& message) const;

    /// From when the first host begins to send the message's data until its last bit is at the second.
    Duration one_way(NodeId from, NodeId to, const IdealMessage& message) const;

private:
    struct Access {
        std::uint32_t leaf_index;
        Rate rate;
        Duration delay;
    };

    IdealFraming framing_;
    std::vector<Access> hosts_;
    FastestPaths paths_;
};

}  // namespace spindrift::apps
