#include "rnic_emu/verbs/service/tap.hpp"

#include <cstring>
#include <fstream>
#include <system_error>

#include <fcntl.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

// These need the C library's before them.
#include <linux/if_tun.h>
#include <linux/ipv6.h>

namespace spindrift::rnic::verbs {
namespace {

class Setup {
public:
    explicit Setup(std::string name) : name_(std::move(name)) {}

    ifreq request() const {
        ifreq made{};
        name_.copy(made.ifr_name, IFNAMSIZ - 1);
        return made;
    }

    template <typename Request>
    void call(int descriptor, unsigned long code, Request request, std::string_view step) const {
        if (descriptor < 0 || (ioctl(descriptor, code, &request) != 0 && errno != EEXIST)) {
            const int error = errno;
            throw std::system_error{
                error, std::generic_category(),
                "tap " + name_ + ": cannot " + std::string{step} +
                    (error == EPERM || error == EACCES ? ", which needs CAP_NET_ADMIN" : "")};
        }
    }

    /// The ioctl holds one IPv4 address for each label.
    void add_v4(int control, const wire::IpPrefix& own, unsigned index) const {
        ifreq change = index == 0 ? request() : Setup{name_ + ':' + std::to_string(index)}.request();
        sockaddr_in address{.sin_family = AF_INET, .sin_addr = {own.address.v4().raw()}};
        std::memcpy(&change.ifr_addr, &address, sizeof address);
        call(control, SIOCSIFADDR, change, "add " + to_string(own));
        address.sin_addr.s_addr = htonl(static_cast<std::uint32_t>(~0ULL << (32 - own.length)));
        std::memcpy(&change.ifr_netmask, &address, sizeof address);
        call(control, SIOCSIFNETMASK, change, "add " + to_string(own));
    }

    void add_v6(const wire::IpPrefix& own) const {
        const os::Descriptor control{socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
        in6_ifreq change{.ifr6_prefixlen = own.length,
                         .ifr6_ifindex = static_cast<int>(if_nametoindex(name_.c_str()))};
        std::memcpy(&change.ifr6_addr, &own.address, sizeof own.address);
        call(control.get(), SIOCSIFADDR, change, "add " + to_string(own));
    }

private:
    std::string name_;
};

}  // namespace

os::Descriptor open_tap(const std::string& name, const PortSettings& port) {
    // A tap that was there before would keep the RNIC's addresses after it has gone.
    if (if_nametoindex(name.c_str()) != 0) {
        throw std::system_error{EEXIST, std::generic_category(),
                                "tap " + name + ": an interface of that name exists"};
    }
    const Setup setup{name};
    os::Descriptor tap{open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC)};
    ifreq change = setup.request();
    change.ifr_flags = IFF_TAP | IFF_NO_PI;
    setup.call(tap.get(), TUNSETIFF, change, "create it");
    // The address is the RNIC's already, and Linux would not use it for two seconds.
    std::ofstream{"/proc/sys/net/ipv6/conf/" + name + "/accept_dad"} << 0;

    const os::Descriptor control{socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
    change.ifr_hwaddr.sa_family = ARPHRD_ETHER;
    std::memcpy(change.ifr_hwaddr.sa_data, &port.mac, sizeof port.mac);
    setup.call(control.get(), SIOCSIFHWADDR, change, "set its MAC");
    change.ifr_mtu = static_cast<int>(port.mtu);
    setup.call(control.get(), SIOCSIFMTU, change, "set its MTU");
    change.ifr_flags = IFF_UP | IFF_BROADCAST | IFF_MULTICAST;
    setup.call(control.get(), SIOCSIFFLAGS, change, "bring it up");
    unsigned v4_count = 0;
    for (const wire::IpPrefix& own : port.addresses) {
        own.address.is_v4() ? setup.add_v4(control.get(), own, v4_count++) : setup.add_v6(own);
    }
    return tap;
}

}  // namespace spindrift::rnic::verbs
