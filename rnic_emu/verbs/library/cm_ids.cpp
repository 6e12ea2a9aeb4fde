// Channels and ids, and the addresses of ids.
#include <random>

#include <fcntl.h>
#include <sys/epoll.h>

#include "rnic_emu/verbs/library/cm.hpp"

namespace spindrift::rnic::verbs {
namespace {

using Verb = CmCall::Verb;

int echo(CmId& id, CmNotice::What what, int status = 0) {
    return id.finish_call(id.call(Verb::echo, {.echoed = what, .status = status}));
}

/// Loopback stands for the RNIC's own address of that family, if it has one.
wire::IpAddress on_device(const Context& context, const SocketAddress& given) {
    for (const wire::IpPrefix& own :
         std::span{context.description.gids}.first(context.description.gid_count)) {
        if (given.is_loopback() && own.address.is_v4() == given.address.is_v4()) {
            return own.address;
        }
    }
    return given.address;
}

/// The first that has the address in a subnet, or else the first with a route to it.
Cm& device_towards(const wire::IpAddress& destination) {
    const std::span all = Cm::all();
    auto found = std::ranges::find_if(all, [&](const Cm* cm) {
        const Description& device = cm->context.description;
        return std::ranges::any_of(std::span{device.gids}.first(device.gid_count),
                                   [&](const wire::IpPrefix& own) { return own.contains(destination); });
    });
    if (found == all.end() && all.size() > 1) {
        found = std::ranges::find_if(all, [&](Cm* cm) {
            return cm->context.ask(FindSource{{.destination = destination}}).error == 0;
        });
    }
    return found != all.end() ? **found : *all.front();
}

CmCall binding_of(const CmId& id, const wire::IpAddress& address, std::uint16_t port) {
    return {.has_both_versions = !id.has_one_version.value_or(address.is_v4()),
            .route = {.path = {.source = address}, .local_port = port}};
}

int bind_to(CmId& id, const SocketAddress& local) {
    const wire::IpAddress address = on_device(id.cm->context, local);
    if (id.state != CmId::State::idle) {
        return EINVAL;
    }
    if (!address.is_unspecified()) {
        const std::span all = Cm::all();
        const auto owner =
            std::ranges::find_if(all, [&](Cm* cm) { return gid_index_of(cm->context, address).has_value(); });
        if (const int error = owner != all.end()
                                  ? id.move_to(**owner)
                                  : refuse(ENODEV, "rdma_bind_addr: %s is no address of this RNIC",
                                           to_string(address).c_str())) {
            return error;
        }
    }
    Handle port = 0;
    if (const int error = id.call(Verb::bind, binding_of(id, address, local.port), &port)) {
        return error == EADDRINUSE ? refuse(error, "rdma_bind_addr: port %u is taken", local.port) : error;
    }
    id.state = CmId::State::bound;
    id.connection.path.source = address;
    id.connection.local_port = static_cast<std::uint16_t>(port);
    SocketAddress{address, id.connection.local_port}.write(id.route.addr.src_storage);
    if (!address.is_unspecified()) {
        id.attach();
    }
    return 0;
}

int listen_on_other_devices(CmId& id, int backlog) {
    const CmCall binding = binding_of(id, id.connection.path.source, id.connection.local_port);
    for (Cm* cm : Cm::all().subspan(1 + id.other_places.size())) {
        CmId::Place place{cm};
        if (const int error = id.create_at(place)) {
            return error;
        }
        int error = id.call_at(place, Verb::bind, binding);
        error = error != 0 ? error : id.call_at(place, Verb::listen, {.status = backlog});
        if (error != 0) {
            id.destroy_at(place);
            return error;
        }
        id.other_places.push_back(place);
    }
    return 0;
}

}  // namespace

std::uint32_t random_bits(unsigned count) {
    static std::mutex mutex;
    static std::mt19937_64 seeded{static_cast<std::uint64_t>(number_in(variable::seed, 0))};
    const std::lock_guard lock{mutex};
    return (std::getenv(variable::seed) != nullptr ? static_cast<std::uint32_t>(seeded())
                                                   : std::random_device{}()) >>
           (32 - count);
}

std::span<Cm* const> Cm::all() {
    static std::mutex mutex;
    static auto& opened = *new std::vector<Cm*>;
    const std::lock_guard lock{mutex};
    if (opened.empty()) {
        ibv_device** list = ibv_get_device_list(nullptr);
        for (ibv_device** next = list; *next != nullptr; ++next) {
            if (ibv_context* device = ibv_open_device(*next)) {
                opened.push_back(new Cm{Context::of(device)});
            }
        }
        ibv_free_device_list(list);
        fail_errno(opened.empty() ? ENODEV : 0);
    }
    return opened;
}

ibv_pd* Cm::default_pd() {
    std::call_once(has_pd, [&] { pd = ibv_alloc_pd(&context.context); });
    return pd;
}

int CmId::call_at(Place place, CmCall::Verb verb, CmCall details, Handle* result) const {
    details.verb = verb;
    details.is_datagram = is_datagram() ? 1 : 0;
    details.id = place.handle;
    details.channel =
        std::ranges::find(static_cast<CmChannel*>(channel)->feeds, place.cm, &CmChannel::Feed::cm)->handle;
    const auto [error, created] = place.cm->context.ask(details);
    if (result != nullptr) {
        *result = created.handle;
    }
    return error;
}

int CmId::create_at(Place& place) {
    const int error = call_at(place, Verb::create, {}, &place.handle);
    if (error == 0) {
        place.cm->ids.enter(place.handle, *this);
    }
    return error;
}

void CmId::destroy_at(Place place) {
    place.cm->context.destroy(Kind::cm_id, place.handle);
    place.cm->ids.leave(place.handle, *this);
}

int CmId::move_to(Cm& device) {
    if (&device == cm) {
        return 0;
    }
    Place place{&device};
    if (const int error = create_at(place)) {
        return error;
    }
    if (cm != nullptr) {
        destroy_at({cm, handle});
    }
    cm = place.cm;
    handle = place.handle;
    state = State::idle;
    return 0;
}

void CmId::attach() {
    verbs = &cm->context.context;
    port_num = only_port;
    pd = pd != nullptr ? pd : cm->default_pd();
    SocketAddress{connection.path.source, connection.local_port}.write(route.addr.src_storage);
    if (!connection.path.destination.is_unspecified()) {
        SocketAddress{connection.path.destination, connection.remote_port}.write(route.addr.dst_storage);
    }
    route.addr.addr.ibaddr = {gid_of(connection.path.source), gid_of(connection.path.destination), 0xffff};
}

void CmId::publish_path() {
    const PathFields& path = connection.path;
    path_record = {.dgid = gid_of(path.destination),
                   .sgid = gid_of(path.source),
                   .flow_label = htobe32(path.flow_label),
                   .hop_limit = path.hop_limit,
                   .traffic_class = path.traffic_class,
                   .reversible = 1,
                   .numb_path = 1,
                   .pkey = 0xffff,
                   .mtu = static_cast<std::uint8_t>(mtu_code(connection.path_mtu))};
    route.path_rec = &path_record;
    route.num_paths = 1;
}

extern "C" {

ibv_context** rdma_get_devices(int* num_devices) {
    const std::span all = Cm::all();
    if (num_devices != nullptr) {
        *num_devices = static_cast<int>(all.size());
    }
    auto* list = all.empty() ? nullptr : new ibv_context* [all.size() + 1] {};
    std::ranges::transform(all, list, [](Cm* cm) { return &cm->context.context; });
    return list;
}

void rdma_free_devices(ibv_context** list) {
    delete[] list;
}

rdma_event_channel* rdma_create_event_channel() {
    const std::span all = Cm::all();
    if (all.empty()) {
        return nullptr;
    }
    auto* made = new CmChannel{{all.size() > 1 ? epoll_create1(EPOLL_CLOEXEC) : -1}};
    for (Cm* cm : all) {
        os::Descriptor end;
        const auto [error, created] = cm->context.ask(CreateChannel{}, {&end, 1});
        epoll_event watched{.events = EPOLLIN, .data = {.u64 = made->feeds.size()}};
        if (error != 0 || !end ||
            (all.size() > 1 && (fcntl(end.get(), F_SETFL, O_NONBLOCK) != 0 ||
                                epoll_ctl(made->fd, EPOLL_CTL_ADD, end.get(), &watched) != 0))) {
            rdma_destroy_event_channel(made);
            return fail_null(error != 0 ? error : EMFILE);
        }
        made->feeds.push_back({cm, created.handle, end.release()});
    }
    made->fd = all.size() > 1 ? made->fd : made->feeds.front().descriptor;
    return made;
}

void rdma_destroy_event_channel(rdma_event_channel* channel) {
    const std::unique_ptr<CmChannel> own{static_cast<CmChannel*>(channel)};
    own->reader.set_closed(true);
    for (const CmChannel::Feed& feed : own->feeds) {
        feed.cm->context.destroy(Kind::channel, feed.handle);
        if (feed.descriptor != own->fd) {
            close(feed.descriptor);
        }
    }
    close(own->fd);
}

int rdma_create_id(rdma_event_channel* channel, rdma_cm_id** id, void* context, rdma_port_space ps) {
    if (ps != RDMA_PS_TCP && ps != RDMA_PS_UDP) {
        return fail_negative(EOPNOTSUPP);
    }
    auto made = std::make_unique<CmId>();
    made->is_synchronous = channel == nullptr ? 1 : 0;
    made->channel = channel != nullptr ? channel : rdma_create_event_channel();
    if (made->channel == nullptr) {
        return -1;
    }
    made->context = context;
    made->ps = ps;
    made->qp_type = made->is_datagram() ? IBV_QPT_UD : IBV_QPT_RC;
    if (const int error = made->move_to(*Cm::all().front())) {
        if (made->is_synchronous != 0) {
            rdma_destroy_event_channel(made->channel);
        }
        return fail_negative(error);
    }
    *id = made.release();
    return 0;
}

int rdma_destroy_id(rdma_cm_id* id) {
    const std::unique_ptr<CmId> own{&CmId::of(id)};
    if (id->event != nullptr) {
        rdma_ack_cm_event(id->event);
    }
    own->destroy_at({own->cm, own->handle});
    for (const CmId::Place place : own->other_places) {
        own->destroy_at(place);
    }
    if (own->is_synchronous != 0) {
        rdma_destroy_event_channel(id->channel);
    }
    return 0;
}

int rdma_migrate_id(rdma_cm_id* id, rdma_event_channel* channel) {
    CmId& own = CmId::of(id);
    if (channel == nullptr && own.is_synchronous != 0) {
        return fail_negative(EINVAL);
    }
    rdma_event_channel* const next = channel != nullptr ? channel : rdma_create_event_channel();
    if (next == nullptr) {
        return -1;
    }
    rdma_event_channel* const old = std::exchange(id->channel, next);
    const int error = own.call(Verb::migrate);
    for (const CmId::Place place : own.other_places) {
        own.call_at(place, Verb::migrate);
    }
    if (std::exchange(own.is_synchronous, channel == nullptr ? 1 : 0) != 0) {
        if (id->event != nullptr) {
            rdma_ack_cm_event(std::exchange(id->event, nullptr));
        }
        rdma_destroy_event_channel(old);
    }
    return fail_negative(error);
}

int rdma_bind_addr(rdma_cm_id* id, sockaddr* addr) {
    const auto local = SocketAddress::read(addr);
    return fail_negative(local ? bind_to(CmId::of(id), *local) : EAFNOSUPPORT);
}

int rdma_resolve_addr(rdma_cm_id* id, sockaddr* src_addr, sockaddr* dst_addr, int timeout_ms) {
    CmId& own = CmId::of(id);
    const auto remote = SocketAddress::read(dst_addr);
    if (!remote || own.state > CmId::State::bound) {
        return fail_negative(remote ? EINVAL : EAFNOSUPPORT);
    }
    const SocketAddress local = own.state == CmId::State::idle
                                    ? SocketAddress::read(src_addr).value_or(SocketAddress{})
                                    : SocketAddress{own.connection.path.source, own.connection.local_port};
    if (const int error = local.address.is_unspecified() ? own.move_to(device_towards(remote->address)) : 0) {
        return fail_negative(error);
    }
    if (const int error = own.state == CmId::State::idle ? bind_to(own, local) : 0) {
        return fail_negative(error);
    }
    PathFields path = own.connection.path;
    path.destination = on_device(own.cm->context, *remote);
    const auto [error, source] = own.cm->context.ask(FindSource{path});
    if (error != 0) {
        return fail_negative(echo(own, CmNotice::What::address_error, -explain_route(error, path)));
    }
    path.source = source;
    own.connection.path = path;
    own.connection.remote_port = remote->port;
    own.state = CmId::State::has_address;
    own.attach();
    return fail_negative(
        own.finish_call(own.call(Verb::resolve, {.status = timeout_ms, .route = own.connection})));
}

int rdma_resolve_route(rdma_cm_id* id, int /*timeout_ms*/) {
    CmId& own = CmId::of(id);
    if (own.state != CmId::State::has_address) {
        return fail_negative(
            refuse(EINVAL,
                   "rdma_resolve_route: the id's address has to be resolved first, and its route only once"));
    }
    const Description& device = own.cm->context.description;
    own.state = CmId::State::has_route;
    own.connection.path_mtu = device.path_mtu;
    own.connection.path.flow_label = random_bits(20) | 1;
    own.connection.path.hop_limit = Path{}.hop_limit;
    own.connection.ack_timeout_code = device.ack_timeout_code;
    own.publish_path();
    return fail_negative(echo(own, CmNotice::What::route_resolved));
}

int rdma_listen(rdma_cm_id* id, int backlog) {
    CmId& own = CmId::of(id);
    int error = own.state == CmId::State::idle ? bind_to(own, {wire::IpAddress::from_v4({})}) : 0;
    if (own.state != CmId::State::bound && own.state != CmId::State::listening) {
        return fail_negative(error != 0 ? error : EINVAL);
    }
    error = own.connection.path.source.is_unspecified() ? listen_on_other_devices(own, backlog) : 0;
    error = error != 0 ? error : own.call(Verb::listen, {.status = backlog});
    own.state = error == 0 ? CmId::State::listening : own.state;
    return fail_negative(error);
}

int rdma_set_option(rdma_cm_id* id, int level, int optname, void* optval, std::size_t optlen) {
    CmId& own = CmId::of(id);
    if (level != RDMA_OPTION_ID || optname < RDMA_OPTION_ID_TOS || optname > RDMA_OPTION_ID_ACK_TIMEOUT) {
        return fail_negative(EOPNOTSUPP);
    }
    // A port is free as soon as its id is, so reusing it needs no leave.
    if (optname == RDMA_OPTION_ID_REUSEADDR || optname == RDMA_OPTION_ID_AFONLY) {
        if (optlen == sizeof(int) && optname == RDMA_OPTION_ID_AFONLY) {
            own.has_one_version = *static_cast<int*>(optval) != 0;
        }
        return fail_negative(optlen != sizeof(int) ? EINVAL : 0);
    }
    if (optlen != sizeof(std::uint8_t)) {
        return fail_negative(EINVAL);
    }
    const std::uint8_t value = *static_cast<std::uint8_t*>(optval);
    if (optname == RDMA_OPTION_ID_TOS) {
        own.connection.path.traffic_class = value;
    } else {
        own.ack_timeout_code = value & 31;
    }
    return 0;
}

__be16 rdma_get_src_port(rdma_cm_id* id) {
    return htobe16(CmId::of(id).connection.local_port);
}

__be16 rdma_get_dst_port(rdma_cm_id* id) {
    return htobe16(CmId::of(id).connection.remote_port);
}

}  // extern "C"
}  // namespace spindrift::rnic::verbs
