// What a host's broadcasts share: one CQ, the CM and group channels, and a timer for each party.
#pragma once

#include <functional>

#include "apps/traffic/buffers.hpp"
#include "rnic_emu/group/groups.hpp"

namespace spindrift::apps::workload::broadcast {

/// A root or a receiver. `link` is its own number for one of its QPs. It is called from `Hub::poll` only.
class Party {
public:
    virtual ~Party() = default;

    virtual void on_completion(std::uint32_t link, const Completion& completion) = 0;
    virtual void on_cm_event(std::uint32_t link, const CmEvent& event) = 0;
    virtual void on_group_event(const GroupEvent& event) = 0;
    virtual void on_timer() = 0;
};

using PartyId = std::uint32_t;

/// A QP, and its connection while it has one.
struct Link {
    Qpn qpn = 0;
    std::optional<ConnectionId> connection;
    /// An empty WRITE is on its way.
    bool is_probing = false;
};

class Hub {
public:
    /// The id of a probe's completion.
    static constexpr std::uint64_t probe_id = UINT64_MAX;

    struct QpNeeds {
        PdId pd{};
        std::uint32_t sends = 1;
        std::uint32_t receives = 0;
        std::optional<Qpn> qpn;
        Share share;
    };

    /// It keeps the QPNs and keys of `memberships` free.
    Hub(Device& device, Buffers& buffers, std::span<const GroupMember> memberships);

    Device& device() { return device_; }
    Groups& groups() { return groups_; }
    const Groups& groups() const { return groups_; }
    GroupChannel& group_channel() { return group_events_; }
    void listen(std::function<void(const CmEvent&)> on_request) { on_request_ = std::move(on_request); }

    PartyId enter(Party& party);
    void leave(PartyId party) { parties_.erase(party); }
    void set_timer(PartyId party, Time deadline) { timers_.set(party, deadline); }
    static std::uint64_t context_of(PartyId party, std::uint32_t link) {
        return std::uint64_t{party} << 32 | link;
    }

    /// In the `init` state; 0 if there is no room, or the wanted number is taken.
    Qpn create_qp(std::uint64_t context, const QpNeeds& needs);
    std::optional<Buffer> open_buffer(std::optional<std::uint64_t> seed, std::uint32_t size,
                                      const Buffers::Place& place = {});
    void close_buffer(const Buffer& buffer);
    Buffers& buffers() { return buffers_; }

    std::errc connect(Link& link, std::uint64_t context, const Path& path,
                      std::span<const std::byte> private_data);
    /// Forgets its connection without a word, and destroys its QP.
    void close(Link& link);
    /// A peer that dies says nothing. Never, where CM has a carrier, over which it would.
    Time next_probe() const;
    void probe(Link& link, std::optional<std::uint32_t> immediate = std::nullopt);
    GroupEndpoint group_endpoint(Qpn qpn, std::uint64_t context, std::uint8_t traffic_class) const;

    /// Handles what has happened. Cheap if nothing has.
    void poll() {
        groups_.poll();
        if (!parties_.empty() || !cm_events_.empty() || timers_.next_deadline() <= device_.now()) {
            handle_events();
        }
    }
    Time next_deadline() const { return std::min(timers_.next_deadline(), groups_.next_deadline()); }

private:
    void handle_events();
    void poll_completions();
    Party* party_of(std::uint64_t context) const;

    Device& device_;
    Buffers& buffers_;
    Groups groups_;
    CqId cq_;
    CmChannel cm_events_;
    GroupChannel group_events_;
    std::function<void(const CmEvent&)> on_request_;
    /// An id is used again only when nothing that names it is left in a queue.
    std::map<PartyId, Party*> parties_;
    PartyId next_party_ = 0;
    TimerQueue timers_;
};

}  // namespace spindrift::apps::workload::broadcast
