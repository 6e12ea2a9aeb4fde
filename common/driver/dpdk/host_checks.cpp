#include "common/driver/dpdk/host_checks.hpp"

#include <array>
#include <cstring>
#include <filesystem>
#include <memory>

#include <fmt/core.h>
#include <net/if.h>
#include <pcap/pcap.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/driver/dpdk/settings.hpp"

namespace spindrift::dpdk {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t max_socket_path = sizeof(sockaddr_un::sun_path) - 1;

using Capture = std::unique_ptr<pcap_t, decltype(&pcap_close)>;

Capture open_capture(const std::string& path) {
    std::array<char, PCAP_ERRBUF_SIZE> why{};
    Capture capture{pcap_open_offline(path.c_str(), why.data()), pcap_close};
    if (!capture) {
        const std::string_view reason = why.data();
        throw Error{fmt::format("cannot replay {}: {}", path,
                                reason.starts_with(path + ": ") ? reason.substr(path.size() + 2) : reason)};
    }
    if (pcap_datalink(capture.get()) != DLT_EN10MB) {
        throw Error{fmt::format("cannot replay {}: it does not hold Ethernet frames", path)};
    }
    return capture;
}

void check_can_create(const fs::path& path) {
    if (access(path.parent_path().c_str(), W_OK | X_OK) != 0) {
        throw Error{
            fmt::format("cannot create {} ({}): choose a folder that exists and that you may write to",
                        path.string(), std::strerror(errno))};
    }
}

void check_socket(const ControlSocket& socket) {
    if (socket.path.size() > max_socket_path) {
        throw Error{fmt::format("the socket path {} is longer than Linux's {} bytes: choose a shorter one",
                                socket.path, max_socket_path)};
    }
    if (socket.is_abstract) {
        return;
    }
    std::error_code ignored;
    if (fs::exists(socket.path, ignored) && !fs::is_socket(socket.path, ignored)) {
        throw Error{fmt::format("{} exists and is not a socket: choose another path", socket.path)};
    }
    if (fs::exists(socket.path, ignored) && access(socket.path.c_str(), W_OK) != 0) {
        throw Error{
            fmt::format("the socket {} is another user's: run both ends as one user, or choose "
                        "another path",
                        socket.path)};
    }
    if (socket.is_server) {
        check_can_create(socket.path);
        if (is_bound(socket.path)) {
            throw Error{
                fmt::format("the socket {} is in use by a running process: stop that, or choose "
                            "another path",
                            socket.path)};
        }
    }
}

void check_pcap(const DeviceSpec& spec) {
    std::error_code ignored;
    for (const auto& [key, path] : spec.arguments()) {
        // A pipe can be read only once, and that is for the driver.
        if (key == "rx_pcap" && path && !fs::is_fifo(*path, ignored)) {
            open_capture(*path);
        } else if (key == "tx_pcap" && path && !fs::exists(*path, ignored)) {
            check_can_create(*path);
        }
    }
}

void check_pci(const std::string& address) {
    const fs::path device = fs::path{"/sys/bus/pci/devices"} / address;
    std::error_code ignored;
    if (!fs::exists(device, ignored)) {
        throw Error{
            fmt::format("this host has no PCI device {}: `dpdk-devbind.py --status` lists them", address)};
    }
    // NVIDIA's devices keep their kernel driver. All others need one that hands them to user space.
    const std::string driver = fs::read_symlink(device / "driver", ignored).filename();
    if (!driver.starts_with("mlx") && driver.find("vfio") == std::string::npos &&
        driver.find("uio") == std::string::npos && driver != "mana") {
        throw Error{
            fmt::format("{} is bound to {}: hand it to DPDK with `dpdk-devbind.py --bind=vfio-pci {}`",
                        address, driver.empty() ? "no driver" : "the kernel's " + driver, address)};
    }
}

void check_interface(const DeviceSpec& spec) {
    if (const auto name = spec.get("iface"); !name || !interface_mtu(*name)) {
        throw Error{fmt::format("there is no interface \"{}\": give iface= one that `ip link` lists",
                                name.value_or(""))};
    }
    const int probe = socket(AF_PACKET, SOCK_RAW, 0);
    if (probe < 0) {
        throw Error{spec.name() + " needs a raw socket: run as root, or with CAP_NET_RAW"};
    }
    close(probe);
}

}  // namespace

bool is_bound(const std::string& socket_path) {
    sockaddr_un address{.sun_family = AF_UNIX};
    socket_path.copy(address.sun_path, max_socket_path);
    // The servers' sockets are not datagram ones. Linux says so if one is bound, and refuses otherwise.
    const int probe = socket(AF_UNIX, SOCK_DGRAM, 0);
    const bool bound = connect(probe, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 ||
                       errno == EPROTOTYPE;
    close(probe);
    return bound;
}

void check_host(const DeviceSpec& spec) {
    if (const auto socket = spec.control_socket()) {
        check_socket(*socket);
    } else if (spec.driver() == Pmd::pcap) {
        check_pcap(spec);
    } else if (spec.driver() == Pmd::pci) {
        check_pci(spec.name());
    } else if (spec.driver() == Pmd::af_packet || spec.driver() == Pmd::af_xdp) {
        check_interface(spec);
    }
}

void remove_stale_socket(const DeviceSpec& spec) {
    const auto socket = spec.control_socket();
    std::error_code ignored;
    if (socket && socket->is_server && !socket->is_abstract && fs::is_socket(socket->path, ignored) &&
        !is_bound(socket->path)) {
        fs::remove(socket->path, ignored);
    }
}

std::uint32_t looped_frames(const DeviceSpec& spec) {
    constexpr std::uint32_t max_frames = 1U << 20;
    std::uint32_t count = 0;
    for (const auto& [key, path] : spec.arguments()) {
        if (key != "rx_pcap" || !path || spec.get_number("infinite_rx").value_or(0) == 0) {
            continue;
        }
        const Capture capture = open_capture(*path);
        pcap_pkthdr* header = nullptr;
        const u_char* bytes = nullptr;
        while (pcap_next_ex(capture.get(), &header, &bytes) == 1) {
            if (++count > max_frames) {
                throw Error{
                    fmt::format("infinite_rx keeps every frame in memory, and {} has more than {}: use a "
                                "shorter capture",
                                *path, max_frames)};
            }
        }
    }
    return count;
}

std::optional<std::uint32_t> interface_mtu(const std::string& name) {
    ifreq request{};
    name.copy(request.ifr_name, IFNAMSIZ - 1);
    const int any = socket(AF_UNIX, SOCK_DGRAM, 0);
    const bool exists = ioctl(any, SIOCGIFMTU, &request) == 0;
    close(any);
    return exists ? std::optional{static_cast<std::uint32_t>(request.ifr_mtu)} : std::nullopt;
}

}  // namespace spindrift::dpdk
