// The programs of a run share one network namespace, in which every host's address is local. These calls make
// it look as if each host had its own ports.
#include <cerrno>
#include <cstdlib>
#include <cstring>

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

/// A socket's address, as far as it is one of IPv4 or stands for one.
class Place {
public:
    Place(const sockaddr* given, socklen_t length) : length_(length) {
        const bool is_ip = given != nullptr && length <= sizeof storage_ &&
                           ((length >= sizeof(sockaddr_in) && given->sa_family == AF_INET) ||
                            (length >= sizeof(sockaddr_in6) && given->sa_family == AF_INET6));
        if (is_ip && std::getenv(variable::address) != nullptr) {
            std::memcpy(&storage_, given, length);
        }
    }

    /// False for other families, and outside a run.
    explicit operator bool() const { return storage_.sin6_family != AF_UNSPEC; }
    const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage_); }
    socklen_t length() const { return length_; }
    bool is_v6() const { return storage_.sin6_family == AF_INET6; }
    in_port_t port() const { return storage_.sin6_port; }

    /// Loopback, or all addresses.
    bool means_own_host() const {
        const in6_addr& v6 = storage_.sin6_addr;
        if (is_v6() && !IN6_IS_ADDR_V4MAPPED(&v6)) {
            return IN6_IS_ADDR_LOOPBACK(&v6) || IN6_IS_ADDR_UNSPECIFIED(&v6);
        }
        const std::uint32_t network = ntohl(is_v6() ? v6.s6_addr32[3] : storage_.sin6_flowinfo) >> 24;
        return network == IN_LOOPBACKNET || network == 0;
    }

    Place at_own_host(in_port_t port) const {
        Place own = *this;
        const in_addr_t address = inet_addr(std::getenv(variable::address));
        own.storage_.sin6_port = port;
        if (is_v6()) {
            own.storage_.sin6_addr = {{.__u6_addr32 = {0, 0, htonl(0xffff), address}}};
        } else {
            own.storage_.sin6_flowinfo = address;
        }
        return own;
    }

private:
    /// IPv4 has its address where IPv6 has its flow label.
    sockaddr_in6 storage_{};
    socklen_t length_;
};
static_assert(offsetof(sockaddr_in, sin_addr) == offsetof(sockaddr_in6, sin6_flowinfo));

bool try_bind(int socket, const Place& place) {
    const int before = errno;
    const int result =
        SPINDRIFT_NEXT_AS(int(int, const sockaddr*, socklen_t), bind)(socket, place.get(), place.length());
    errno = before;
    return result == 0;
}

bool is_v6_only(int socket, const Place& place) {
    return place.is_v6() && option_of(socket, IPPROTO_IPV6, IPV6_V6ONLY) != 0;
}

/// Loopback leads to the host's address if something has that port there. Otherwise it is what all hosts
/// share, where mpirun listens.
Place find_on_own_host(int own, const Place& wanted) {
    const int type = option_of(own, SOL_SOCKET, SO_TYPE);
    const Place moved = wanted.at_own_host(wanted.port());
    const int probe = socket(wanted.get()->sa_family, type | SOCK_CLOEXEC, 0);
    if (type == SOCK_STREAM) {
        // Connections that linger on the port are no listeners.
        enable(probe, SOL_SOCKET, SO_REUSEADDR);
    }
    const bool is_there = !is_v6_only(own, wanted) && !try_bind(probe, moved);
    close(probe);
    return is_there ? moved : wanted;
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

SPINDRIFT_INTERPOSE(int, connect, (int own, const sockaddr* peer, socklen_t length)) {
    const auto real = SPINDRIFT_NEXT(connect);
    const Place wanted{peer, length};
    if (!wanted) {
        return real(own, peer, length);
    }
    if (wanted.means_own_host()) {
        return real(own, find_on_own_host(own, wanted).get(), length);
    }
    // A scenario starts servers and clients together, so a server gets two seconds to listen.
    for (int tries = 1;; ++tries) {
        // Linux would take the destination for the source. It fails for a socket that the program has bound.
        try_bind(own, wanted.at_own_host(0));
        if (const int result = real(own, peer, length); result == 0 || errno != ECONNREFUSED || tries > 200) {
            return result;
        }
        usleep(10'000);
    }
}

SPINDRIFT_INTERPOSE(ssize_t, sendto,
                    (int own, const void* data, size_t size, int flags, const sockaddr* peer,
                     socklen_t length)) {
    const auto real = SPINDRIFT_NEXT(sendto);
    const Place wanted{peer, length};
    return wanted && wanted.means_own_host()
               ? real(own, data, size, flags, find_on_own_host(own, wanted).get(), length)
               : real(own, data, size, flags, peer, length);
}

/// Who asks for a certain port on loopback, or on all addresses, gets it on that of its host.
SPINDRIFT_INTERPOSE(int, bind, (int own, const sockaddr* given, socklen_t length)) {
    const auto real = SPINDRIFT_NEXT(bind);
    const Place wanted{given, length};
    if (!wanted || wanted.port() == 0 || !wanted.means_own_host()) {
        return real(own, given, length);
    }
    // Hosts have no IPv6 address, so a socket for that alone only must not be in another's way.
    if (is_v6_only(own, wanted) ||
        (wanted.is_v6() && IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6*>(given)->sin6_addr))) {
        enable(own, SOL_SOCKET, SO_REUSEPORT);
        return real(own, given, length);
    }
    return real(own, wanted.at_own_host(wanted.port()).get(), length);
}

}  // namespace spindrift::rnic::verbs
