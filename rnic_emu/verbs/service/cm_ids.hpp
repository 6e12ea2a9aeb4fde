// The CM ids of all programs on one RNIC, and their connections in the device's CM.
#pragma once

#include "rnic_emu/verbs/service/cm_ports.hpp"
#include "rnic_emu/verbs/service/queues.hpp"

namespace spindrift::rnic::verbs {

class CmIds {
public:
    /// `is_host` must outlive it.
    CmIds(Device& device, const HostTest& is_host);
    CmIds(const CmIds&) = delete;
    CmIds& operator=(const CmIds&) = delete;
    ~CmIds() { device_.cm().listen_to_others(nullptr); }

    Outcome run(const Queues& owner, const CmCall& call, Created& reply);
    /// As the kernel does, it takes leave of the peer.
    std::errc destroy(const Queues& owner, Handle handle);
    /// With a channel, only those on it.
    void destroy_all(const Queues& owner, const Channel* channel = nullptr);
    /// For the ids that outlive these QPs of theirs, as a parent's do when its child has accepted and ended.
    void disconnect_all(const Queues& owner, const std::set<Qpn>& qpns);

    /// What a connection's messages have shown of this peer's QP. Without any, the two configs must match.
    PeerExtensions extensions_of(const wire::IpAddress& peer, Qpn qpn) const {
        const auto [first, end] = extensions_.equal_range({peer, qpn});
        return first != end ? std::prev(end)->second : PeerExtensions{.has_recovery = true};
    }

    void expect_listeners() { ports_.expect_listeners(); }

    bool has_news() const { return !events_.empty(); }
    Time next_deadline() const { return next_deadline_; }

    void deliver() {
        while (!events_.empty()) [[unlikely]] {
            on_event(events_.pop_front());
        }
        if (next_deadline_ <= device_.now()) [[unlikely]] {
            expire();
        }
    }

private:
    using Extensions = std::multimap<std::pair<wire::IpAddress, Qpn>, PeerExtensions>;

    struct Id {
        const Queues* owner = nullptr;
        std::shared_ptr<Channel> channel;
        Binding binding;
        bool is_listening = false;
        bool is_disconnecting = false;
        /// How many more unread requests a listener takes.
        std::int32_t backlog_left = 0;
        /// The listener, while the program has yet to read this id's request.
        std::optional<Handle> unread_at;
        std::optional<ConnectionId> connection;
        // Of that connection:
        wire::IpAddress peer{};
        Qpn own_qpn = 0;
        /// The listener's port, if it came from a request.
        std::uint16_t accepted_on = 0;
        std::optional<Extensions::iterator> extensions;
    };

    /// A request that has found no listener, where one is expected back.
    struct Waiting {
        Time until;
        CmEvent request;
    };

    struct Resolution {
        Handle id;
        wire::IpAddress host;
        Time began;
        Time until;
    };

    void expire();
    /// Says whether it has ended.
    bool pursue(const Resolution& resolution);
    void note_taken(Id& id);
    void migrate(Id& id, Handle handle, const std::shared_ptr<Channel>& channel);
    Id* find(const Queues& owner, Handle handle);
    std::optional<Handle> create(const Queues& owner, std::shared_ptr<Channel> channel, bool is_datagram);
    std::errc bind(Id& id, Handle handle, const CmCall& call);
    std::errc listen(Id& id, std::int32_t backlog);
    std::errc connect(Id& id, Handle handle, const CmCall& call);
    std::errc continue_connection(Id& id, const CmCall& call);
    std::errc answer_lookup(Id& id, const CmCall& call);
    void take_leave(ConnectionId connection);
    void drop_connection(Id& id);
    void learn_peer(Id& id, const CmEvent& event);
    /// False if nothing listens for it.
    bool pass_to_listener(const CmEvent& event);
    void on_request(const CmEvent& event);
    void on_event(const CmEvent& event);

    Device& device_;
    const HostTest& is_host_;
    CmChannel events_;
    std::map<Handle, Id> ids_;
    std::map<const Queues*, std::uint32_t> counts_;
    CmPorts ports_;
    std::vector<Waiting> waiting_;
    std::vector<Resolution> resolutions_;
    /// The disconnected ids, and when each leaves the time-wait state.
    std::deque<std::pair<Time, Handle>> time_waits_;
    Time next_deadline_ = Time::never();
    Extensions extensions_;
    std::map<ConnectionId, Handle> connections_;
    Handle next_handle_ = 0;
};

}  // namespace spindrift::rnic::verbs
