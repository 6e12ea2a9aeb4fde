// The programs of a run share one network namespace, in which every host's address is local. These calls make
// it look as if each host had its own ports.
#include <cerrno>
#include <cstdlib>

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "rnic_emu/verbs/interpose.hpp"
#include "rnic_emu/verbs/protocol.hpp"

namespace spindrift::rnic::verbs {
namespace {

void enable(int socket, int level, int option) {
    const int before = errno;
    const int on = 1;
    setsockopt(socket, level, option, &on, sizeof on);
    errno = before;
}

int option_of(int socket, int level, int option) {
    int value = 0;
    socklen_t length = sizeof value;
    getsockopt(socket, level, option, &value, &length);
    return value;
}

bool try_bind(int socket, const sockaddr_in& address) {
    const int before = errno;
    const int result = SPINDRIFT_NEXT_AS(int(int, const sockaddr*, socklen_t), bind)(
        socket, reinterpret_cast<const sockaddr*>(&address), sizeof address);
    errno = before;
    return result == 0;
}

/// Of the same type as `like`.
bool has_listener(int like, const sockaddr_in& address) {
    const int type = option_of(like, SOL_SOCKET, SO_TYPE);
    const int probe = socket(AF_INET, type | SOCK_CLOEXEC, 0);
    if (type == SOCK_STREAM) {
        // Connections that linger on the port are no listeners.
        enable(probe, SOL_SOCKET, SO_REUSEADDR);
    }
    const bool is_free = try_bind(probe, address);
    close(probe);
    return !is_free;
}

}  // namespace

/// Nagle's algorithm would wait in real time, while the fabric's runs on.
SPINDRIFT_INTERPOSE(int, socket, (int family, int type, int protocol)) {
    const int made = SPINDRIFT_NEXT(socket)(family, type, protocol);
    if (made >= 0 && (family == AF_INET || family == AF_INET6) && std::getenv(variable::address) != nullptr) {
        enable(made, IPPROTO_TCP, TCP_NODELAY);
    }
    return made;
}

/// Linux would take the destination for the source, since that is local too. And what listens on all of its
/// host's addresses has to be found by loopback.
SPINDRIFT_INTERPOSE(int, connect, (int own, const sockaddr* peer, socklen_t length)) {
    const auto real = SPINDRIFT_NEXT(connect);
    const char* address = std::getenv(variable::address);
    if (address == nullptr || length < sizeof(sockaddr_in) || peer->sa_family != AF_INET) {
        return real(own, peer, length);
    }
    const auto& wanted = *reinterpret_cast<const sockaddr_in*>(peer);
    const sockaddr_in at_home{AF_INET, wanted.sin_port, {inet_addr(address)}};
    const std::uint32_t network = ntohl(wanted.sin_addr.s_addr) >> 24;
    if (network == IN_LOOPBACKNET || network == 0) {
        const bool is_meant = has_listener(own, at_home) && !has_listener(own, wanted);
        return is_meant ? real(own, reinterpret_cast<const sockaddr*>(&at_home), sizeof at_home)
                        : real(own, peer, length);
    }
    // A scenario starts servers and clients together, so a server gets two seconds to listen.
    for (int tries = 1;; ++tries) {
        // It fails for a socket that the program has bound.
        try_bind(own, {AF_INET, 0, at_home.sin_addr});
        if (const int result = real(own, peer, length); result == 0 || errno != ECONNREFUSED || tries > 200) {
            return result;
        }
        usleep(10'000);
    }
}

/// Who asks for a port on all addresses gets it on that of its host.
SPINDRIFT_INTERPOSE(int, bind, (int own, const sockaddr* wanted, socklen_t length)) {
    const auto real = SPINDRIFT_NEXT(bind);
    const char* address = std::getenv(variable::address);
    const bool is_v4 = length >= sizeof(sockaddr_in) && wanted->sa_family == AF_INET;
    const bool is_v6 = length >= sizeof(sockaddr_in6) && wanted->sa_family == AF_INET6;
    sockaddr_in v4 = is_v4 ? *reinterpret_cast<const sockaddr_in*>(wanted) : sockaddr_in{};
    sockaddr_in6 v6 = is_v6 ? *reinterpret_cast<const sockaddr_in6*>(wanted) : sockaddr_in6{};
    if (address == nullptr || (v4.sin_port | v6.sin6_port) == 0 || v4.sin_addr.s_addr != INADDR_ANY ||
        !IN6_IS_ADDR_UNSPECIFIED(&v6.sin6_addr)) {
        return real(own, wanted, length);
    }
    // Hosts have no IPv6 address, so a socket for that alone only must not be in another's way.
    if (is_v6 && option_of(own, IPPROTO_IPV6, IPV6_V6ONLY) != 0) {
        enable(own, SOL_SOCKET, SO_REUSEPORT);
        return real(own, wanted, length);
    }
    v4.sin_addr.s_addr = v6.sin6_addr.s6_addr32[3] = inet_addr(address);
    v6.sin6_addr.s6_addr32[2] = htonl(0xffff);
    return is_v4 ? real(own, reinterpret_cast<const sockaddr*>(&v4), sizeof v4)
                 : real(own, reinterpret_cast<const sockaddr*>(&v6), sizeof v6);
}

}  // namespace spindrift::rnic::verbs
