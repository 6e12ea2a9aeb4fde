// The programs of a run share one network namespace, in which every host's address is local. These calls make
// it look as if each host had its own ports.
#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/un.h>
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

}  // namespace

/// Nagle's algorithm would wait in real time, while the fabric's runs on.
SPINDRIFT_INTERPOSE(int, socket, (int family, int type, int protocol)) {
    const int made = SPINDRIFT_NEXT(socket)(family, type, protocol);
    if (made >= 0 && (family == AF_INET || family == AF_INET6) && std::getenv(variable::address) != nullptr) {
        enable(made, IPPROTO_TCP, TCP_NODELAY);
    }
    return made;
}

/// Linux would take the destination for the source, since that is local too.
SPINDRIFT_INTERPOSE(int, connect, (int own, const sockaddr* peer, socklen_t length)) {
    const char* address = std::getenv(variable::address);
    if (address != nullptr && length >= sizeof(sockaddr_in) && peer->sa_family == AF_INET &&
        ntohl(reinterpret_cast<const sockaddr_in*>(peer)->sin_addr.s_addr) >> 24 != IN_LOOPBACKNET) {
        const int before = errno;
        const sockaddr_in source{AF_INET, 0, {inet_addr(address)}};
        // It fails for a socket that the program has bound.
        static_cast<void>(SPINDRIFT_NEXT_AS(int(int, const sockaddr*, socklen_t), bind)(
            own, reinterpret_cast<const sockaddr*>(&source), sizeof source));
        errno = before;
    }
    return SPINDRIFT_NEXT(connect)(own, peer, length);
}

/// The first to ask for a port on all addresses gets that. A later one gets it on its host's address, which
/// Linux then prefers.
SPINDRIFT_INTERPOSE(int, bind, (int own, const sockaddr* wanted, socklen_t length)) {
    const auto real = SPINDRIFT_NEXT(bind);
    const char* address = std::getenv(variable::address);
    const bool is_v4 = length >= sizeof(sockaddr_in) && wanted->sa_family == AF_INET;
    const bool is_v6 = length >= sizeof(sockaddr_in6) && wanted->sa_family == AF_INET6;
    sockaddr_in v4 = is_v4 ? *reinterpret_cast<const sockaddr_in*>(wanted) : sockaddr_in{};
    sockaddr_in6 v6 = is_v6 ? *reinterpret_cast<const sockaddr_in6*>(wanted) : sockaddr_in6{};
    const unsigned port = ntohs(v4.sin_port | v6.sin6_port);
    if (address == nullptr || port == 0 || v4.sin_addr.s_addr != INADDR_ANY ||
        !IN6_IS_ADDR_UNSPECIFIED(&v6.sin6_addr)) {
        return real(own, wanted, length);
    }
    // Two that bind at once could both succeed, so a name decides. It is held until the process ends.
    sockaddr_un name{.sun_family = AF_UNIX};
    std::snprintf(&name.sun_path[1], sizeof name.sun_path - 1, "spindrift-port-%d-%u", wanted->sa_family,
                  port);
    const int claim = interposed_socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    const bool is_first = real(claim, reinterpret_cast<const sockaddr*>(&name), sizeof name) == 0;
    enable(own, SOL_SOCKET, SO_REUSEPORT);
    if (is_first) {
        return real(own, wanted, length);
    }
    close(claim);
    inet_pton(AF_INET, address, &v4.sin_addr);
    v6.sin6_addr.s6_addr32[2] = htonl(0xffff);
    v6.sin6_addr.s6_addr32[3] = v4.sin_addr.s_addr;
    const int result = is_v4 ? real(own, reinterpret_cast<const sockaddr*>(&v4), sizeof v4)
                             : real(own, reinterpret_cast<const sockaddr*>(&v6), sizeof v6);
    // A socket for IPv6 alone cannot have that address.
    return result != 0 && is_v6 && errno == EINVAL ? real(own, wanted, length) : result;
}

}  // namespace spindrift::rnic::verbs
