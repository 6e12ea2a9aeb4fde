// The RNIC's API, in the shape of verbs: protection domains, regions, completion queues and QPs.
#pragma once

#include <system_error>

#include "rnic_emu/port/datapath.hpp"
#include "rnic_emu/transport/posting.hpp"

namespace spindrift::rnic {

/// Clients call it on the driver's thread, between the driver's own calls. Every handle is checked: as in
/// verbs, a call gives an errno value, and `std::errc{}` means success. A failed call changes nothing.
class Objects {
public:
    /// `memory` must outlive the domain.
    std::optional<PdId> allocate_pd(HostMemory& memory);
    std::errc deallocate_pd(PdId pd);

    std::optional<Key> register_memory(const RegionInit& init);
    /// From here on the memory is not touched, even by a message in progress.
    std::errc deregister_memory(Key key);

    std::optional<CqId> create_cq(std::uint32_t capacity);
    std::errc destroy_cq(CqId cq);
    /// Fills the front of `room`, and says how many. A completion's data is in memory by then.
    std::size_t poll_cq(CqId cq, std::span<Completion> room);
    /// Cheaper than making the room for a poll.
    bool has_completions(CqId cq) const {
        const CompletionQueue* queue = cqs_.find(static_cast<std::uint32_t>(cq));
        return queue != nullptr && !queue->entries.empty();
    }
    /// Whether the queue has lost a completion because it was full.
    bool is_overrun(CqId cq) const;
    /// Fails the completion's QP, as a full queue does. An owner that passes completions on to a queue of its
    /// own calls it before the next `transmit`, which would acknowledge the message.
    void lose_completion(const Completion& completion) { nic_.lose_completion(completion); }

    std::optional<SrqId> create_srq(const SrqInit& init);
    std::errc destroy_srq(SrqId id);
    std::errc post_srq_receive(SrqId id, const ReceiveRequest& request);
    /// It reports once, when fewer than `limit` receives are left.
    std::errc arm_srq(SrqId id, std::uint32_t limit);
    std::optional<SrqStatus> query_srq(SrqId id) const;

    /// From here on these go only to a QP and a region that ask for them.
    void set_aside(Qpn qpn, Key key) {
        nic_.qps.set_aside(qpn);
        nic_.transport.regions.set_aside(key);
    }

    std::optional<Qpn> create_qp(const QpInit& init);
    /// Its requests vanish without completions.
    std::errc destroy_qp(Qpn qpn);
    std::errc modify_qp(Qpn qpn, const QpChange& change);
    /// For its owner's mistake. Unlike a change to the error state, that counts as a failure.
    void fail_qp(Qpn qpn) {
        QueuePair& qp = *nic_.qps.find(qpn);
        nic_.transport.fail(qp, {Status::local_operation_error, Psn{qp.requester.acknowledged}});
    }
    std::optional<QpStatus> query_qp(Qpn qpn) const;

    /// A datagram QP then gets what is sent to that multicast address, its own RNIC's too.
    std::errc attach_to_group(Qpn qpn, const wire::IpAddress& group);
    std::errc detach_from_group(Qpn qpn, const wire::IpAddress& group);

    /// Whether the next hop to a host that it has a route to is known. If not, it is asked for.
    bool resolve(const wire::IpAddress& host) {
        nic_.wake();
        return nic_.port.resolve(now(), host).has_value();
    }
    /// Cheaper than all the counters.
    std::uint64_t received_messages() const { return nic_.transport.counters.received_messages; }

    /// Of all QPs, in the order of their slots.
    std::vector<Qpn> qpns() const;
    std::vector<Qpn> labelled_qps(std::uint32_t label) const;

    /// These two take effect at once, also while traffic runs. `set_tenant` adds one whose name is new.
    Refusal set_tenant(const TenantSettings& tenant);
    Refusal set_share(Qpn qpn, const Share& share);
    const Tenants& tenants() const { return nic_.egress.tenants(); }

    /// `not_enough_memory` means that the queue is full.
    std::errc post_send(Qpn qpn, const SendRequest& request);
    /// The same for `count` requests, until one fails. `make(index, post)` gives what `post(request)` gave.
    template <typename Make>
    std::errc post_sends(Qpn qpn, std::uint32_t count, Make make) {
        QueuePair* qp = nic_.qps.find(qpn);
        if (qp == nullptr || qp->is_datagram()) [[unlikely]] {
            return std::errc::invalid_argument;
        }
        std::errc error{};
        for (std::uint32_t index = 0; index < count && error == std::errc{}; ++index) {
            error = make(index, [&](const SendRequest& request) {
                return rnic::post_send(nic_.transport, *qp, request);
            });
        }
        if (!qp->is_scheduled) {
            nic_.egress.schedule(*qp);
            nic_.wake();
        }
        return error;
    }
    /// On a datagram QP: a SEND. As the standard has it, one above `rnic.path_mtu` succeeds and is not sent.
    std::errc post_send(Qpn qpn, const SendRequest& request, const Destination& destination);
    std::errc post_receive(Qpn qpn, const ReceiveRequest& request);
    /// Takes back, without completions, the requests of which no packet has been sent. Says how many.
    std::uint32_t withdraw_unsent(Qpn qpn);

    /// Whether a multicast group's QP in this IP traffic class can recover by the class's scheme.
    bool recovers_in_groups(std::uint8_t traffic_class) const {
        return nic_.transport.recovery.suits_groups(traffic_class);
    }

    /// The time of the driver's latest call.
    Time now() const { return nic_.transport.now; }
    /// For a client that acts before the driver's next call, at that call's time.
    void set_time(Time now) { nic_.transport.now = now; }
    const Settings& settings() const { return nic_.settings; }
    const Environment& environment() const { return nic_.environment; }
    const Port& port() const { return nic_.port; }

protected:
    Objects(Engine& engine, const Settings& settings, const PortSettings& port,
            std::span<const TrafficClass> classes, PacketPool& pool, const Environment& environment)
        : nic_(engine, settings, port, classes, pool, environment) {}

    void list_hot(HotLines& hot) const;

    Datapath nic_;

private:
    SharedReceiveQueue* find_srq(SrqId id) const { return nic_.srqs.find(static_cast<std::uint32_t>(id)); }

    SlotTable<ProtectionDomain> pds_{0, limits::protection_domains};
    SlotTable<CompletionQueue> cqs_{0, limits::completion_queues};
};

}  // namespace spindrift::rnic
