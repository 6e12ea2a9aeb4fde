// The `broadcast` workload: one host sends each message to all of its receivers.
#pragma once

#include "apps/workload/kinds/broadcast/collapse_watch.hpp"
#include "apps/workload/kinds/broadcast/fanout.hpp"
#include "apps/workload/kinds/broadcast/hub.hpp"
#include "apps/workload/kinds/broadcast/settings.hpp"

namespace spindrift::apps::workload::broadcast {

/// Receivers have the ranks from 1, which also number their links. Link 0 is the group.
class Root final : public Workload, private Party {
public:
    Root(const Context& context, const BroadcastSettings& settings, Hub& hub);

    void advance() override;
    void stop() override;
    Progress progress() const override;

private:
    /// More at once would overflow the control queues on the way.
    static constexpr std::size_t max_handshakes = 64;

    enum class Phase : std::uint8_t { idle, connecting, registering, waiting, sending, closing };

    struct Peer : Link {
        enum class State : std::uint8_t { uninvited, connecting, open, closing, gone };

        State state = State::uninvited;
        wire::IpAddress address{};
        /// The rank that it gets its data from.
        std::uint32_t parent = 0;
        bool is_relay = false;
        /// The root sends to it, or awaits its reports, and not the group's.
        bool is_fed = false;
        Buffer remote;
        Qpn group_qpn = 0;
        /// The messages that it is known to have.
        std::uint64_t confirmed = 0;
    };

    struct Outstanding {
        Time posted;
        /// The ends that have yet to confirm it.
        std::uint32_t awaited;
    };

    void on_completion(std::uint32_t link, const Completion& completion) override;
    void on_cm_event(std::uint32_t link, const CmEvent& event) override;
    void on_group_event(const GroupEvent& event) override;
    void on_timer() override;
    void complete(Result& result, Detail detail) const override;

    // root_connections.cpp
    void take_turns();
    void invite(std::uint32_t rank);
    void on_established(std::uint32_t rank, const CmEvent& event);
    void on_disconnected(Peer& peer, const CmEvent& event);
    void open_group();
    void close_group();
    void disconnect(Peer& peer);
    void close();

    /// Does whatever has become possible.
    void proceed();
    void feed(std::uint32_t rank);
    void feed_all();
    /// No message waits for this end any more.
    void excuse(std::uint32_t link);
    void detach(std::uint32_t rank, const GroupEvent& report);
    void post();
    void confirm(Peer& end, std::uint64_t messages);
    void lose(std::uint32_t rank, const std::string& error);
    void fall_back(const std::string& reason);
    void fail(const std::string& error);
    bool has_relays() const { return settings_.algorithm >= Algorithm::chain; }
    MessageRecord record_of(Time posted) const;

    BroadcastSettings settings_;
    Hub& hub_;
    Device& device_;
    PartyId id_;
    Random random_;
    std::uint64_t seed_;
    Shape shape_;
    std::size_t max_records_;
    std::optional<Buffer> buffer_;
    std::optional<Fanout> fanout_;
    CollapseWatch watch_;

    Phase phase_ = Phase::idle;
    std::vector<Peer> peers_;
    std::optional<GroupId> group_;
    /// The ranks whose turn to connect or disconnect is still to come.
    RingQueue<std::uint32_t> due_;
    std::size_t handshakes_ = 0;
    /// The receivers that are not gone.
    std::size_t alive_;
    /// Those that confirm messages: the group, or each receiver that is no relay.
    std::uint32_t ends_ = 0;
    /// The messages that are no longer outstanding.
    std::uint64_t ended_ = 0;
    /// Later ones still go to the others, but have failed.
    std::uint64_t had_by_the_lost_ = UINT64_MAX;
    RingQueue<Outstanding> outstanding_;
    Time probe_at_ = Time::never();
    Time watch_at_ = Time::never();
    /// The last ACKs between relays have had time to find their QPs.
    Time settled_at_;
};

}  // namespace spindrift::apps::workload::broadcast
