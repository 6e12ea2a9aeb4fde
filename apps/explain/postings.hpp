// Finds a message in the send queues, where no single completion stands for it: it never had one, or it is a
// broadcast. That takes one more repeat of the run.
#pragma once

#include "apps/explain/completions.hpp"

namespace spindrift::apps::explain {

/// One request.
struct Posting {
    /// From when it entered the send queue to when it left.
    Leg leg;
    std::uint64_t id = 0;
    std::uint64_t length = 0;
};

/// It needs a driver with one thread.
class Postings final : public Watcher {
public:
    /// It keeps the requests that are posted from `begin` on, at the machine `source` or else at any.
    Postings(const Scene& scene, std::uint32_t label, Time begin, std::optional<NodeId> source)
        : scene_(scene), label_(label), begin_(begin), source_(source) {}

    void on_arrival(Time /*now*/, CableEnd /*at*/, Packet /*packet*/) override {}
    void on_departure(Time /*now*/, Time /*done*/, CableEnd /*from*/, Packet /*packet*/) override {}
    void on_settled(Time now, NodeId node) override;

    /// `twins` counts the earlier rows that are the same. Empty if it was never posted.
    std::optional<Leg> unfinished(const Message& message, std::size_t twins) const;
    /// Each QP's part in a broadcast's message, which is counted from 0.
    std::vector<Leg> hops(std::uint64_t message, std::uint64_t bytes) const;

private:
    struct Queue {
        Sequence seen = 0;
        std::uint32_t mtu = 0;
        std::uint64_t longest = 0;
        std::vector<Posting> requests;
        /// The requests before this one have completed.
        std::size_t oldest = 0;
    };

    void for_each_queue(auto visit) const;
    void look_at(Time now, NodeId host, const rnic::QueuePair& qp);
    Leg lasting(const Posting& request) const;

    const Scene& scene_;
    std::uint32_t label_;
    Time begin_;
    std::optional<NodeId> source_;
    /// By host. A QP moves to `closed_` when it is destroyed or has failed.
    std::map<NodeId, std::map<wire::Qpn, Queue>> open_;
    std::vector<Queue> closed_;
};

}  // namespace spindrift::apps::explain
