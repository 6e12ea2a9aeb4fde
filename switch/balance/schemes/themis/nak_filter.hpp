// Themis at the destination ToR: blocks the NAKs that spraying causes, and sends those that a loss needs.
#pragma once

#include "switch/balance/ecmp.hpp"
#include "switch/balance/schemes/themis/qp_table.hpp"

namespace spindrift::switching::themis {

/// Both directions of a QP cross its host's port, so all of its state is on that port's shard.
class NakFilter {
public:
    NakFilter(const SchemeSetup& setup, const Settings& settings, std::uint64_t sprayed_dscps,
              Counters& counters);

    /// Takes packets from the fabric for a host.
    void land(Time now, std::span<Transit> transits);
    /// Takes packets from a host, and gives back those that go on. The `egress` of each is `no_port`, or for
    /// an ACK that may take any path, a count of its QP's.
    std::span<Transit> screen(Time now, PortId ingress, std::span<Transit> transits);

    void advance(Time now);
    Time next_deadline() const { return std::min(timers_.next_deadline(), table_.next_ageing()); }
    void list_hot(HotLines& hot) const {
        timers_.list_hot(hot);
        table_.list_hot(hot);
    }

private:
    using Id = QpTable::Id;

    /// Takes the requests at the front, and says how many.
    std::size_t land_requests(Time now, std::span<const Transit> transits);
    [[gnu::always_inline]] Id find_receiver(const wire::Frame& request) const {
        return table_.find(QpTable::request_key(hosts_of(request, false), request.bth().destination_qpn()));
    }
    void on_request(Time now, const Transit& transit, Id id);
    [[gnu::noinline]] Id start(Time now, const wire::Frame& frame);
    void prefetch_for_feedback(std::span<const Transit> transits);
    /// False if the packet is to be dropped.
    bool on_response(Time now, PortId ingress, Transit& transit);
    Id find_or_pair(Time now, const Transit& transit, Psn expected);
    bool judge(Time now, Id id, const Transit& nak);
    [[gnu::noinline]] void on_other(Time now, const Transit& transit, bool is_from_host);

    Time deadline_of(const Qp& qp) const;
    void set_timer(Id id);
    [[gnu::noinline]] void ask_sender(Time now, Id id);
    bool is_sprayed(const wire::Frame& frame) const { return (sprayed_dscps_ >> frame.dscp() & 1) != 0; }

    Context& context_;
    Counters& counters_;
    Egress& egress_;
    Router& router_;
    Ecmp ecmp_;
    Settings settings_;
    Duration tail_timeout_;
    std::uint64_t sprayed_dscps_;
    QpTable table_;
    TimerQueue timers_;
};

}  // namespace spindrift::switching::themis
