// The connection manager. The RNIC is 198.18.0.10, at times with more addresses, and nothing else is in its
// subnet.
#include <cstring>
#include <string>

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/verbs/rig.hpp"

namespace spindrift::test {
namespace {

constexpr std::uint16_t port = 7471;
constexpr const char* own_address = "198.18.0.10";
constexpr const char* absent_address = "198.18.0.99";

// The reasons of the specification.
constexpr int nobody_listens = 8;
constexpr int consumer_refuses = 28;
constexpr int unknown_datagram_service = 1;
constexpr int lookup_refused = 2;

struct Event : rdma_cm_event {
    std::string private_data;
};

Event take(const rdma_cm_id* id, rdma_cm_event_type type, int status = 0) {
    rdma_cm_event* event = nullptr;
    REQUIRE(rdma_get_cm_event(id->channel, &event) == 0);
    std::printf("%s, status %d\n", rdma_event_str(event->event), event->status);
    REQUIRE(event->event == type && event->status == status);
    const auto* data = static_cast<const char*>(event->param.conn.private_data);
    Event copy{*event, {data, data + event->param.conn.private_data_len}};
    rdma_ack_cm_event(event);
    return copy;
}

std::string text_of(std::size_t length) {
    std::string text;
    while (text.size() < length) {
        text += std::to_string(length + text.size());
    }
    return text.substr(0, length);
}

/// Calls `rdma_connect` or `rdma_accept`.
int offer(int (*call)(rdma_cm_id*, rdma_conn_param*), rdma_cm_id* id, const std::string& private_data = {}) {
    rdma_conn_param parameters{private_data.data(), static_cast<std::uint8_t>(private_data.size())};
    return call(id, &parameters) == 0 ? 0 : errno;
}

rdma_cm_id* with_qp(rdma_cm_id* id) {
    ibv_qp_init_attr init{.cap = {4, 4, 1, 1}, .qp_type = id->qp_type};
    REQUIRE(rdma_create_qp(id, nullptr, &init) == 0);
    return id;
}

sockaddr* socket_address(const char* address) {
    const rdma_addrinfo numeric_only{RAI_NUMERICHOST};
    rdma_addrinfo* found = nullptr;
    REQUIRE(rdma_getaddrinfo(address, std::to_string(port).c_str(), &numeric_only, &found) == 0);
    return found->ai_dst_addr;
}

rdma_cm_id* routed_to(const char* address, rdma_port_space space = RDMA_PS_TCP) {
    rdma_cm_id* id = new_cm_id(space);
    REQUIRE(rdma_resolve_addr(id, nullptr, socket_address(address), 1000) == 0);
    take(id, RDMA_CM_EVENT_ADDR_RESOLVED);
    REQUIRE(rdma_resolve_route(id, 1000) == 0);
    take(id, RDMA_CM_EVENT_ROUTE_RESOLVED);
    return with_qp(id);
}

rdma_cm_id* asking(const char* address, rdma_port_space space = RDMA_PS_TCP) {
    rdma_cm_id* id = routed_to(address, space);
    REQUIRE(offer(rdma_connect, id) == 0);
    return id;
}

void private_data(const Numbers& /*numbers*/) {
    const rdma_cm_id* listener = listen_on(port);
    rdma_cm_id* client = routed_to(own_address);
    REQUIRE(offer(rdma_connect, client, text_of(57)) == EINVAL &&
            offer(rdma_connect, client, text_of(56)) == 0);
    const Event request = take(listener, RDMA_CM_EVENT_CONNECT_REQUEST);
    REQUIRE(request.private_data == text_of(56) &&
            rdma_get_dst_port(request.id) == rdma_get_src_port(client));
    rdma_cm_id* server = with_qp(request.id);
    REQUIRE(offer(rdma_accept, server, text_of(197)) == EINVAL &&
            offer(rdma_accept, server, text_of(196)) == 0);
    REQUIRE(take(client, RDMA_CM_EVENT_ESTABLISHED).private_data == text_of(196));
    take(server, RDMA_CM_EVENT_ESTABLISHED);
    REQUIRE(rdma_disconnect(client) == 0);
    take(server, RDMA_CM_EVENT_DISCONNECTED);
    take(client, RDMA_CM_EVENT_DISCONNECTED);
}

/// The id is the parent's, and its QP the child's.
void child_accepts_and_ends(const Numbers& /*numbers*/) {
    const rdma_cm_id* listener = listen_on(port);
    const rdma_cm_id* client = asking(own_address);
    rdma_cm_id* server = take(listener, RDMA_CM_EVENT_CONNECT_REQUEST).id;
    if (fork() == 0) {
        REQUIRE(offer(rdma_accept, with_qp(server)) == 0);
        take(client, RDMA_CM_EVENT_ESTABLISHED);
        take(server, RDMA_CM_EVENT_ESTABLISHED);
        std::_Exit(0);
    }
    int status = -1;
    REQUIRE(wait(&status) > 0 && status == 0);
    take(client, RDMA_CM_EVENT_DISCONNECTED);
    take(server, RDMA_CM_EVENT_DISCONNECTED);
    REQUIRE(rdma_destroy_id(server) == 0);
}

void no_listener(const Numbers& /*numbers*/) {
    take(asking(own_address), RDMA_CM_EVENT_REJECTED, nobody_listens);
}

void reject(const Numbers& /*numbers*/) {
    const rdma_cm_id* listener = listen_on(port);
    const rdma_cm_id* client = asking(own_address);
    rdma_cm_id* server = take(listener, RDMA_CM_EVENT_CONNECT_REQUEST).id;
    REQUIRE(rdma_reject(server, text_of(149).data(), 149) == -1 &&
            rdma_reject(server, text_of(148).data(), 148) == 0);
    REQUIRE(take(client, RDMA_CM_EVENT_REJECTED, consumer_refuses).private_data == text_of(148));

    client = asking(own_address);
    REQUIRE(rdma_destroy_id(take(listener, RDMA_CM_EVENT_CONNECT_REQUEST).id) == 0);
    take(client, RDMA_CM_EVENT_REJECTED, consumer_refuses);
}

bool has_event(const rdma_event_channel* channel, int wait_ms = 0) {
    pollfd watched{channel->fd, POLLIN};
    return poll(&watched, 1, wait_ms) == 1;
}

void unread_events(const Numbers& /*numbers*/) {
    rdma_cm_id* listener = listen_on(port);
    const rdma_event_channel* first = listener->channel;
    const rdma_cm_id* client = asking(own_address);
    rdma_event_channel* second = rdma_create_event_channel();
    REQUIRE(has_event(first, 60000) && rdma_migrate_id(listener, second) == 0);
    REQUIRE(has_event(second) && !has_event(first));

    REQUIRE(rdma_destroy_id(listener) == 0 && !has_event(second));
    take(client, RDMA_CM_EVENT_REJECTED, consumer_refuses);
}

void listen_again(const Numbers& /*numbers*/) {
    rdma_cm_id* client = routed_to(own_address);
    rdma_cm_id* next = new_cm_id();
    REQUIRE(rdma_destroy_id(listen_on(port)) == 0 && offer(rdma_connect, client) == 0);
    REQUIRE(!has_event(client->channel, 20));
    sockaddr_in local{AF_INET, htobe16(port)};
    REQUIRE(rdma_bind_addr(next, reinterpret_cast<sockaddr*>(&local)) == 0 && rdma_listen(next, 1) == 0);
    take(next, RDMA_CM_EVENT_CONNECT_REQUEST);
}

/// Gives the client's id and the server's.
std::pair<rdma_cm_id*, rdma_cm_id*> connect_to(const rdma_cm_id* listener) {
    rdma_cm_id* client = asking(own_address);
    rdma_cm_id* server = with_qp(take(listener, RDMA_CM_EVENT_CONNECT_REQUEST).id);
    REQUIRE(offer(rdma_accept, server) == 0);
    take(client, RDMA_CM_EVENT_ESTABLISHED);
    take(server, RDMA_CM_EVENT_ESTABLISHED);
    return {client, server};
}

/// As perftest's server does, on a machine that is busy.
void listen_again_much_later(const Numbers& /*numbers*/) {
    rdma_cm_id* listener = listen_on(port);
    connect_to(listener);
    REQUIRE(rdma_destroy_id(listener) == 0);
    // If no listener comes, the request is refused after all.
    take(asking(own_address), RDMA_CM_EVENT_REJECTED, nobody_listens);
    for (const rdma_port_space space : {RDMA_PS_TCP, RDMA_PS_UDP}) {
        REQUIRE(!has_event(asking(own_address, space)->channel, 600));
        take(listen_on(port, space), RDMA_CM_EVENT_CONNECT_REQUEST);
    }
}

void time_wait(const Numbers& /*numbers*/) {
    const auto [client, server] = connect_to(listen_on(port));
    REQUIRE(rdma_disconnect(client) == 0);
    for (rdma_cm_id* id : {server, client}) {
        take(id, RDMA_CM_EVENT_DISCONNECTED);
        REQUIRE(rdma_disconnect(id) == 0 && has_event(id->channel, 10000));
        take(id, RDMA_CM_EVENT_TIMEWAIT_EXIT);
    }
}

/// Takes the milliseconds for which the server and the client each leave their event unread.
void slow_programs(const Numbers& numbers) {
    const rdma_cm_id* listener = listen_on(port);
    const rdma_cm_id* client = asking(own_address);
    REQUIRE(!has_event(client->channel, static_cast<int>(numbers.at(0))));
    rdma_cm_id* server = with_qp(take(listener, RDMA_CM_EVENT_CONNECT_REQUEST).id);
    REQUIRE(offer(rdma_accept, server) == 0);
    REQUIRE(!has_event(server->channel, static_cast<int>(numbers.at(1))));
    take(client, RDMA_CM_EVENT_ESTABLISHED);
    take(server, RDMA_CM_EVENT_ESTABLISHED);
}

/// Null, with `errno` set, if the address is taken.
rdma_cm_id* listen_at(const char* address, rdma_port_space space, int is_v6_only = 0) {
    rdma_cm_id* id = new_cm_id(space);
    REQUIRE(is_v6_only == 0 ||
            rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &is_v6_only, sizeof is_v6_only) == 0);
    return rdma_bind_addr(id, socket_address(address)) == 0 && rdma_listen(id, 1) == 0 ? id : nullptr;
}

void bound_listeners(const Numbers& /*numbers*/) {
    constexpr const char* second_address = "198.18.0.11";
    constexpr const char* v6_address = "2001:2::10";
    for (const rdma_port_space space : {RDMA_PS_TCP, RDMA_PS_UDP}) {
        const auto is_heard = [&](const char* address, const rdma_cm_id* listener) {
            asking(address, space);
            REQUIRE(rdma_destroy_id(take(listener, RDMA_CM_EVENT_CONNECT_REQUEST).id) == 0);
        };
        const auto is_refused = [&](const char* address) {
            const rdma_cm_id* client = asking(address, space);
            REQUIRE(has_event(client->channel, 10000));
            space == RDMA_PS_TCP ? take(client, RDMA_CM_EVENT_REJECTED, nobody_listens)
                                 : take(client, RDMA_CM_EVENT_UNREACHABLE, unknown_datagram_service);
        };
        rdma_cm_id* first = REQUIRE(listen_at(own_address, space));
        is_refused(second_address);
        rdma_cm_id* second = REQUIRE(listen_at(second_address, space));
        for (const char* taken : {own_address, "0.0.0.0", "::"}) {
            REQUIRE(listen_at(taken, space) == nullptr && errno == EADDRINUSE);
        }
        is_heard(second_address, second);
        is_heard(own_address, first);
        REQUIRE(rdma_destroy_id(first) == 0);
        is_heard(second_address, second);
        REQUIRE(rdma_destroy_id(second) == 0);

        first = REQUIRE(listen_at("0.0.0.0", space));
        is_refused(v6_address);
        second = REQUIRE(listen_at("::", space, 1));
        is_heard(v6_address, second);
        is_heard(second_address, first);
        REQUIRE(rdma_destroy_id(first) == 0 && rdma_destroy_id(second) == 0);
        first = REQUIRE(listen_at("::", space));
        is_heard(v6_address, first);
        is_heard(own_address, first);
    }
}

void time_out(const Numbers& /*numbers*/) {
    for (const rdma_cm_id* id : {asking(absent_address), asking(absent_address, RDMA_PS_UDP)}) {
        take(id, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
    }
}

void address_error(const Numbers& /*numbers*/) {
    rdma_cm_id* id = new_cm_id();
    REQUIRE(rdma_resolve_addr(id, nullptr, socket_address(absent_address), 200) == 0);
    take(id, RDMA_CM_EVENT_ADDR_ERROR, -ETIMEDOUT);
    REQUIRE(rdma_resolve_route(id, 200) != 0);
    REQUIRE(rdma_resolve_addr(id, nullptr, socket_address(own_address), 200) == 0);
    take(id, RDMA_CM_EVENT_ADDR_RESOLVED);
}

void backlog(const Numbers& /*numbers*/) {
    const rdma_cm_id* listener = listen_on(port, RDMA_PS_TCP, 2);
    asking(own_address);
    asking(own_address);
    take(asking(own_address), RDMA_CM_EVENT_REJECTED, consumer_refuses);
    take(listener, RDMA_CM_EVENT_CONNECT_REQUEST);
    const rdma_cm_id* late = asking(own_address);
    take(listener, RDMA_CM_EVENT_CONNECT_REQUEST);
    REQUIRE(offer(rdma_accept, with_qp(take(listener, RDMA_CM_EVENT_CONNECT_REQUEST).id)) == 0);
    take(late, RDMA_CM_EVENT_ESTABLISHED);
}

void datagram_service(const Numbers& /*numbers*/) {
    // Each port space has its own ports.
    listen_on(port);
    take(asking(own_address, RDMA_PS_UDP), RDMA_CM_EVENT_UNREACHABLE, unknown_datagram_service);
    const rdma_cm_id* listener = listen_on(port, RDMA_PS_UDP);

    rdma_cm_id* client = routed_to(own_address, RDMA_PS_UDP);
    REQUIRE(offer(rdma_connect, client, text_of(181)) == EINVAL &&
            offer(rdma_connect, client, text_of(180)) == 0);
    const Event request = take(listener, RDMA_CM_EVENT_CONNECT_REQUEST);
    rdma_cm_id* server = with_qp(request.id);
    REQUIRE(request.private_data == text_of(180));
    REQUIRE(offer(rdma_accept, server, text_of(137)) == EINVAL &&
            offer(rdma_accept, server, text_of(136)) == 0);
    const Event answer = take(client, RDMA_CM_EVENT_ESTABLISHED);
    REQUIRE(answer.private_data == text_of(136));
    REQUIRE(answer.param.ud.qp_num == server->qp->qp_num && answer.param.ud.qkey == RDMA_UDP_QKEY);

    client = asking(own_address, RDMA_PS_UDP);
    REQUIRE(rdma_reject(take(listener, RDMA_CM_EVENT_CONNECT_REQUEST).id, nullptr, 0) == 0);
    take(client, RDMA_CM_EVENT_UNREACHABLE, lookup_refused);
}

void serve_until_killed(const Numbers& /*numbers*/) {
    const Rig rig;
    rig.loop();
    rig.buffer(4096);
    const rdma_cm_id* listener = listen_on(port);
    std::puts("listening");
    rdma_cm_id* server = with_qp(take(listener, RDMA_CM_EVENT_CONNECT_REQUEST).id);
    REQUIRE(offer(rdma_accept, server) == 0);
    take(server, RDMA_CM_EVENT_ESTABLISHED);
    pause();
}

void await_disconnect(const Numbers& /*numbers*/) {
    const rdma_cm_id* client = asking(own_address);
    take(client, RDMA_CM_EVENT_ESTABLISHED);
    take(client, RDMA_CM_EVENT_DISCONNECTED);
}

}  // namespace

Cases cm_cases() {
    return {{"cm-private-data", private_data},
            {"cm-child-accepts-and-ends", child_accepts_and_ends},
            {"cm-no-listener", no_listener},
            {"cm-reject", reject},
            {"cm-unread-events", unread_events},
            {"cm-listen-again", listen_again},
            {"cm-listen-again-much-later", listen_again_much_later},
            {"cm-time-wait", time_wait},
            {"cm-slow-programs", slow_programs},
            {"cm-bound-listeners", bound_listeners},
            {"cm-timeout", time_out},
            {"cm-address-error", address_error},
            {"cm-backlog", backlog},
            {"cm-datagram-service", datagram_service},
            {"serve-until-killed", serve_until_killed},
            {"await-disconnect", await_disconnect}};
}

}  // namespace spindrift::test
