// The passive end of peers' workloads: gives each flow memory and receives, and judges its data.
#pragma once

#include "apps/traffic/admission.hpp"
#include "apps/traffic/buffers.hpp"
#include "apps/traffic/mailbox.hpp"

namespace spindrift::apps::workload {

class Server {
public:
    /// It adds to `result`.
    Server(Device& device, Buffers& buffers, Admission& admission, Mailbox& mailbox, ServedResult& result);

    /// Handles what has happened. Cheap if nothing has.
    void poll();
    Time next_deadline() const { return probes_.next_deadline(); }

    /// Refuses new flows, and disconnects those it has.
    void stop();

    bool is_idle() const { return open_flows_ == 0; }

private:
    /// A sender that dies says nothing, so a flow that is silent for this long is probed.
    static constexpr Duration probe_interval = seconds(1);

    struct Served {
        wire::IpAddress peer{};
        ConnectionId connection = 0;
        Qpn qpn = 0;
        Buffer buffer;
        std::uint32_t box = 0;
        std::uint32_t sender = 0;
        bool is_verified = false;  ///< Its data is compared here.
        bool is_closing = false;
        std::uint32_t message_size = 0;
        std::uint64_t posted_bytes = 0;
        Psn psn_at_last_probe;
        std::uint32_t silent_seconds = 0;
        Admission::Lease lease;
    };

    void poll_completions();
    void on_event(const CmEvent& event);
    void on_request(const CmEvent& request);
    std::uint32_t receives_for(const Offer& offer) const;
    bool accept(const CmEvent& request, const Offer& offer, Admission::Lease lease);
    void post_receive(Served& flow);
    void probe(std::uint32_t slot);
    void disconnect(Served& flow);
    void finish(std::uint32_t slot);

    Device& device_;
    Buffers& buffers_;
    Admission& admission_;
    Mailbox& mailbox_;
    ServedResult& result_;
    CqId cq_;
    CmChannel channel_;
    SlotTable<Served> flows_{0, UINT32_MAX};
    std::size_t open_flows_ = 0;
    bool is_stopping_ = false;
    TimerQueue probes_;
};

}  // namespace spindrift::apps::workload
