// The first repeat of a run finds the QP and the packets of each message that is to be explained, by the
// moment at which it completed.
#pragma once

#include <set>

#include "apps/explain/scene.hpp"
#include "common/driver/virtual/watcher.hpp"

namespace spindrift::apps::explain {

/// A row of flows.csv, or one WRITE of a job.
struct Message {
    NodeId from = 0;
    NodeId to = 0;
    /// That of its workload's QPs.
    std::uint32_t label = 0;
    std::uint64_t bytes = 0;
    Time posted;
    Time completed;
    /// The sizes of those between the same hosts that were posted later, and completed with it.
    std::vector<std::uint64_t> followers;
};

/// A message as packets.
struct Leg {
    struct End {
        NodeId host = 0;
        wire::Qpn qpn = 0;
    };

    End requester;
    End responder;
    std::uint32_t label = 0;
    bool is_read = false;
    Sequence first = 0;
    Sequence end = 0;
    Time posted;
    Time completed;

    /// Then the responder's host is the requester's.
    bool is_to_group() const { return responder.host == requester.host; }
};

class Completions final : public Watcher {
public:
    /// It keeps those of that one instant, and all those of QPs with one of the labels.
    Completions(const Scene& scene, Time instant, std::set<std::uint32_t> labels);

    void on_arrival(Time now, CableEnd at, Packet packet) override;
    void on_departure(Time /*now*/, Time /*done*/, CableEnd /*from*/, Packet /*packet*/) override {}
    void on_settled(Time now, NodeId node) override;

    /// Empty if no answer of its receiver completed it.
    std::optional<Leg> find(const Message& message) const;

private:
    /// Of all the requests that one event has completed.
    struct Entry {
        Leg leg;
        std::uint32_t mtu = 0;
    };

    struct Host {
        /// The QPs that an answer has come for, with all that they have posted.
        std::vector<Entry> answered;
        std::vector<Entry> log;
    };

    const Scene& scene_;
    Time instant_;
    std::set<std::uint32_t> labels_;
    /// An answer may wait in a receive buffer.
    bool has_buffers_;
    /// By machine.
    std::vector<Host> hosts_;
};

}  // namespace spindrift::apps::explain
