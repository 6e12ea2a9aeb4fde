// What a scheduler has to be. schemes/list.cpp lists them.
#pragma once

#include "common/net/pause.hpp"
#include "common/scheme/registry.hpp"
#include "common/wire/transport.hpp"
#include "rnic_emu/config/tenants.hpp"

namespace spindrift::rnic {
struct QueuePair;
}

namespace spindrift::rnic::scheduler {

/// A packet costs its payload, but no less than this, or empty messages would be free.
inline constexpr std::uint32_t min_packet_cost = 64;

struct Turn {
    wire::Qpn qpn;
    /// The QP sends one packet, and goes on while it has spent less than this.
    std::uint32_t bytes;
};

struct Setup {
    /// They outlive the scheduler.
    const Tenants& tenants;
    /// As for a `Shaper`.
    Duration slack;
};

/// Orders the QPs that have data to send, in each priority by itself. A scheme has a constructor from its
/// `Settings`, if it has any, and a `Setup`. One that follows weights has `static Bytes turn(const
/// Settings&)`.
class Scheduler : public scheme::Instance {
public:
    /// The QP has become ready.
    virtual void add(Time now, const QueuePair& qp) = 0;
    virtual bool has_ready(Priority priority) const = 0;
    /// It may name a QP that has been destroyed, which is then skipped.
    virtual Turn next(Priority priority) = 0;
    /// The QP from `next` has sent.
    virtual void served(Time now, const QueuePair& qp, std::uint32_t cost, bool is_ready) = 0;
    /// It could not, and is no longer ready.
    virtual void skip(Priority priority) = 0;

    /// A QP has sent out of turn.
    virtual void charge(Time /*now*/, const QueuePair& /*qp*/, std::uint32_t /*cost*/) {}
    /// The QP ends or changes its share. True if it must be added again to go on.
    virtual bool forget(const QueuePair& /*qp*/) { return false; }
    /// QPs that it holds back may go at `next_due`. `release` says in which priorities.
    virtual Time next_due() const { return Time::never(); }
    virtual PrioritySet release(Time /*now*/) { return 0; }
    virtual void reread_tenants(Time /*now*/) {}
};

}  // namespace spindrift::rnic::scheduler
