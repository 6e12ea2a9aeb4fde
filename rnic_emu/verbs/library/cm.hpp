// The connection manager's objects. As in librdmacm, the library moves a connection's QP, and the RNIC only
// exchanges the messages.
#pragma once

#include <rdma/rdma_cma.h>

#include "rnic_emu/verbs/library/objects.hpp"

namespace spindrift::rnic::verbs {

struct CmId;

std::uint32_t random_bits(unsigned count);

/// What a program's CM ids on one device share.
struct Cm {
    /// Empty, with `errno` set, if the devices cannot be opened.
    static std::span<Cm* const> all();

    ibv_pd* default_pd();

    Context& context;
    Registry<Handle, CmId> ids;
    std::once_flag has_pd;
    ibv_pd* pd = nullptr;
};

/// With several devices, its descriptor is an epoll of theirs.
struct CmChannel : rdma_event_channel {
    struct Feed {
        Cm* cm;
        Handle handle;
        int descriptor;
    };

    std::vector<Feed> feeds;
    EventReader reader;
};

/// rsockets are librdmacm's own code, on top of our calls. It also reads these words, which follow an id
/// there.
struct RsocketView : rdma_cm_id {
    std::array<void*, 3> null_pointers{};
    std::array<int, 2> zeros{};
    int is_synchronous = 0;
};

struct CmId : RsocketView {
    enum class State : std::uint8_t {
        idle,
        bound,
        has_address,
        has_route,
        listening,
        connecting,
        connected,
        disconnected
    };

    static CmId& of(rdma_cm_id* id) { return *static_cast<CmId*>(id); }

    bool is_datagram() const { return ps == RDMA_PS_UDP; }
    /// The way to its peer.
    ibv_ah_attr address_attributes() const;

    struct Membership {
        void* context;
        bool receives;
    };

    /// An id as the RNIC knows it.
    struct Place {
        Cm* cm;
        Handle handle;
    };

    // These give an errno value.
    int call(CmCall::Verb verb, const CmCall& details = {}, Handle* result = nullptr) const {
        return call_at({cm, handle}, verb, details, result);
    }
    int call_at(Place place, CmCall::Verb verb, CmCall details = {}, Handle* result = nullptr) const;
    int create_at(Place& place);
    /// Starts again, unbound, on that device.
    int move_to(Cm& device);

    void destroy_at(Place place);
    /// For an id with no channel of the program's: waits for the event of the call, and says how that ended.
    int finish_call(int error);
    /// Gives it the device, and its addresses from `connection`.
    void attach();
    /// Shows the program its route, as a path record.
    void publish_path();
    /// From its attributes. Gives an errno value.
    int move_qp(ibv_qp_state to);
    /// All the way to ready-to-send.
    int start_qp();
    /// Takes the peer's half of the connection.
    void learn(const CmNotice& notice);
    /// Attaches its QP, and fills in the event.
    void finish_joining(const wire::IpAddress& group, rdma_cm_event& joined);

    Cm* cm = nullptr;
    Handle handle = no_handle;
    /// A listener without an address is on the other devices too.
    std::vector<Place> other_places;
    State state = State::idle;
    bool knows_peer = false;
    /// Bound to IPv6's unspecified address, it hears IPv4 too, unless the program says otherwise.
    std::optional<bool> has_one_version;
    CmRoute connection{};
    ibv_sa_path_rec path_record{};
    CmOffer own{.psn = random_bits(24)};
    CmOffer peer{};
    std::optional<std::uint8_t> ack_timeout_code;
    /// A passive endpoint's, for the QPs of its requests.
    std::optional<ibv_qp_init_attr> qp_template;
    std::map<wire::IpAddress, Membership> groups;
    EventCount events;
};

struct SocketAddress {
    /// Empty for another family than IPv4 and IPv6.
    static std::optional<SocketAddress> read(const sockaddr* given);
    void write(sockaddr_storage& storage) const;
    bool is_loopback() const;

    wire::IpAddress address{};
    std::uint16_t port = 0;
};

}  // namespace spindrift::rnic::verbs
