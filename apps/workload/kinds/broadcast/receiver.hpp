// The passive end of one broadcast: takes its messages, passes them on if it is a relay, and judges them.
#pragma once

#include <functional>

#include "apps/traffic/admission.hpp"
#include "apps/workload/kinds/broadcast/fanout.hpp"
#include "apps/workload/kinds/broadcast/hub.hpp"
#include "apps/workload/kinds/broadcast/protocol.hpp"

namespace spindrift::apps::workload::broadcast {

class Receiver final : private Party {
public:
    /// What one holds before it has subscribers.
    static std::uint64_t memory_for(const Invitation& invitation);

    /// `arrivals` may be null. `on_end` is its last act, and must not destroy it yet.
    Receiver(Hub& hub, Admission& admission, Admission::Lease lease, const CmEvent& request,
             const Invitation& invitation, const Buffer& buffer, ServedResult& result, Arrivals* arrivals,
             std::function<void()> on_end);

    /// Answers the root's request, at once or when its relay has answered.
    void start();
    /// False if the request still wants an answer.
    bool subscribe(const CmEvent& request, const Subscription& subscription);
    /// Tells the root that it cannot go on.
    void quit(const wire::IpAddress& unreached = {});

private:
    /// Subscribers follow these.
    enum LinkNumber : std::uint32_t { to_root, to_source, first_subscriber };

    struct Inlet : Link {
        std::uint64_t receives = 0;
    };

    struct Subscriber : Link {
        wire::IpAddress address{};
        std::uint32_t rank = 0;
        Admission::Lease lease;
    };

    void on_completion(std::uint32_t link, const Completion& completion) override;
    void on_cm_event(std::uint32_t link, const CmEvent& event) override;
    void on_group_event(const GroupEvent& /*event*/) override {}
    void on_timer() override;

    bool open_inlet(LinkNumber number, std::optional<Qpn> qpn = std::nullopt);
    void post_receive(Inlet& inlet);
    void join_group();
    void accept();
    void on_piece(std::uint32_t immediate);
    void report();
    void judge(const CmEvent& closing);
    void end();
    void pass_on();
    void set_timer();

    Hub& hub_;
    Device& device_;
    Admission& admission_;
    Admission::Lease lease_;
    PartyId id_;
    Invitation invitation_;
    wire::IpAddress root_;
    wire::CmMessage request_;
    Shape shape_;
    Buffer buffer_;
    Fanout fanout_;
    ServedResult& result_;
    Arrivals* arrivals_;
    std::function<void()> on_end_;
    std::array<Inlet, first_subscriber> inlets_;
    std::vector<Subscriber> subscribers_;
    std::optional<GroupId> group_;
    std::uint64_t pieces_ = 0;
    /// When each of the newest pieces may be passed on.
    RingQueue<Time> unready_;
    std::uint64_t reported_ = 0;
    Time probe_at_ = Time::never();
    std::uint32_t silent_seconds_ = 0;
    bool is_accepted_ = false;
    bool is_quitting_ = false;
};

}  // namespace spindrift::apps::workload::broadcast
