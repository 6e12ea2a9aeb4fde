#include "common/dpdk/device.hpp"

#include <algorithm>

#include <fmt/core.h>
#include <rte_dev.h>
#include <rte_ethdev.h>

#include "common/dpdk/eal.hpp"
#include "common/dpdk/host_checks.hpp"
#include "common/dpdk/interrupt_thread.hpp"

namespace spindrift::dpdk {
namespace {

using namespace std::chrono_literals;

constexpr auto retry_interval = 50ms;
/// Generous, because a memif server does not survive a client that leaves before it has been greeted.
constexpr auto handshake_timeout = 3s;

constexpr std::uint32_t af_packet_default_frame = 2048;
constexpr std::uint32_t af_packet_frame_overhead = 80;

std::uint32_t buffer_size_for(std::uint32_t mtu) {
    // Some NICs take their RX buffer size in whole KiB, and store the FCS and a second VLAN tag.
    return std::max(RTE_ALIGN_CEIL(frame_length_for(mtu) + 8, 1024U), 2048U);
}

std::uint32_t reported_mtu(const rte_eth_dev_info& info) {
    if (info.max_mtu != UINT16_MAX && info.max_mtu < info.max_rx_pktlen) {
        return info.max_mtu;
    }
    return std::min<std::uint32_t>(info.max_mtu,
                                   info.max_rx_pktlen - frame_length_for(0) - RTE_ETHER_CRC_LEN);
}

std::uint32_t ring_frames(const DeviceSpec& spec, const Settings& settings) {
    constexpr std::uint32_t memif_default_log2 = 10;
    constexpr std::uint32_t memif_max_log2 = 14;
    constexpr std::uint32_t virtio_default = 256;
    constexpr std::uint32_t virtio_max = 32768;
    switch (spec.driver()) {
        case Driver::pcap:
            return 0;
        case Driver::memif:
            return 2U << std::min(spec.get_number("rsize").value_or(memif_default_log2), memif_max_log2);
        case Driver::virtio_user:
            return 2 * std::min(spec.get_number("queue_size").value_or(virtio_default), virtio_max);
        default:
            return settings.rx_descriptors + 2U * settings.tx_descriptors;
    }
}

/// In Mb/s, as DPDK counts it.
std::uint32_t highest_speed(std::uint16_t port) {
    rte_eth_dev_info info{};
    if (rte_eth_dev_info_get(port, &info) == 0) {
        for (const std::uint32_t rate : {400, 200, 100, 56, 50, 40, 25, 20, 10, 5, 1}) {
            if ((rte_eth_speed_bitflag(rate * 1000, RTE_ETH_LINK_FULL_DUPLEX) & info.speed_capa) != 0) {
                return rate * 1000;
            }
        }
    }
    return RTE_ETH_SPEED_NUM_NONE;
}

}  // namespace

std::uint32_t frames_in_flight(const DeviceSpec& spec, const Settings& settings) {
    return ring_frames(spec, settings) + 4U * settings.burst;
}

bool takes_segments_by_default(const DeviceSpec& spec) {
    return spec.driver() == Driver::other ? spec.name().starts_with("net_null")
                                          : spec.driver() != Driver::pci;
}

Device::Device(DeviceSettings device, const Settings& settings)
    : settings_(std::move(device)),
      socket_(settings_.spec.control_socket()),
      rx_descriptors_(settings.rx_descriptors),
      tx_descriptors_(settings.tx_descriptors),
      frames_in_flight_(frames_in_flight(settings_.spec, settings)),
      mtu_(settings_.mtu.value_or(default_mtu)) {
    DeviceSpec& spec = settings_.spec;
    try {
        check_host(spec);
        looped_frames_ = looped_frames(spec);
    } catch (const Error& error) {
        fail(error.what());
    }
    // DPDK 22.11's memif driver leaves a descriptor marked as chained once a frame has spanned two buffers,
    // which garbles the frames that use it later. So no frame may need two.
    if (spec.driver() == Driver::memif && spec.get_number("bsize").value_or(0) < frame_length_for(mtu_)) {
        spec.set("bsize", std::to_string(buffer_size_for(mtu_)));
    }
    if (const auto given = spec.get("mac"); given && spec.driver() != Driver::tap) {
        mac_ = wire::MacAddress::parse(*given);
    }
}

std::uint32_t Device::mbuf_capacity() const {
    const DeviceSpec& spec = settings_.spec;
    const char* const key = spec.driver() == Driver::memif ? "bsize" : "framesz";
    return std::clamp<std::uint32_t>(spec.get_number(key).value_or(0), buffer_size_for(mtu_),
                                     UINT16_MAX - RTE_PKTMBUF_HEADROOM);
}

int Device::socket() const {
    const auto port = settings_.spec.driver() == Driver::pci ? find_port() : std::nullopt;
    return port ? rte_eth_dev_socket_id(*port) : SOCKET_ID_ANY;
}

/// vhost's client is not among them, since its library reconnects by itself.
bool Device::is_client() const {
    return socket_ && !socket_->is_server && settings_.spec.driver() != Driver::vhost;
}

void Device::open(const Mempool& mempool) {
    mempool_ = &mempool;
    // A virtio-user client may not exist until later, and always can.
    takes_segments_ = settings_.wants_segments && settings_.spec.driver() == Driver::virtio_user;
    // A virtio-user client cannot even be created without its server.
    if (!is_client() || settings_.spec.driver() == Driver::memif) {
        // A memif server turns away the clients that come before it has started.
        const auto pause =
            settings_.spec.driver() == Driver::memif ? std::make_unique<InterruptPause>() : nullptr;
        remove_stale_socket(settings_.spec);
        probe();
        configure();
        if (!is_client()) {
            start();
        }
    }
    reconnect();
}

std::optional<std::uint16_t> Device::find_port() const {
    for (std::uint16_t port = rte_eth_find_next(0); port < RTE_MAX_ETHPORTS;
         port = rte_eth_find_next(port + 1)) {
        rte_eth_dev_info info{};
        if (rte_eth_dev_info_get(port, &info) == 0 && settings_.spec.name() == rte_dev_name(info.device)) {
            return port;
        }
    }
    return std::nullopt;
}

void Device::probe() {
    const DeviceSpec& spec = settings_.spec;
    if (port_ = find_port(); port_) {
        return;
    }
    if (spec.driver() == Driver::pci) {
        fail(
            fmt::format("DPDK cannot use {} ({}): check that no other process has it, that you may open "
                        "/dev/vfio, and that its librte-net package is installed",
                        spec.name(), take_dpdk_complaints()));
    }
    take_dpdk_complaints();
    const int result = rte_dev_probe(spec.text().c_str());
    if (port_ = find_port(); result == 0 && port_) {
        return;
    }
    const std::string complaints = take_dpdk_complaints();
    if (complaints.find("failed to parse device") != std::string::npos) {
        fail(
            fmt::format("DPDK has no driver for \"{}\": check the name, and that the driver's librte-net "
                        "package is installed",
                        spec.name()));
    }
    fail(fmt::format(
        "DPDK cannot create {} ({}): {}", spec.text(),
        complaints.empty() ? "it is not a network device" : complaints.substr(0, complaints.find("; ")),
        spec.driver() == Driver::tap ? "it needs CAP_NET_ADMIN, and an interface name that is free"
                                     : "check its arguments against the driver's guide"));
}

void Device::choose_mtu(std::uint32_t reported) {
    const DeviceSpec& spec = settings_.spec;
    std::uint32_t most = reported;
    std::string_view remedy = "lower it";
    // These two report 1500 whatever they can carry.
    if (spec.driver() == Driver::memif) {
        most = mtu_;
    } else if (spec.driver() == Driver::af_packet) {
        const std::uint32_t frame = spec.get_number("framesz").value_or(af_packet_default_frame);
        most = std::min(interface_mtu(*spec.get("iface")).value_or(reported),
                        frame - frame_length_for(af_packet_frame_overhead));
        remedy = "lower it, or raise the interface's MTU and add framesz=16384,blocksz=16384";
    }
    if (settings_.mtu > most) {
        fail(fmt::format("mtu is {}, but {} carries at most {}: {}", *settings_.mtu, spec.name(), most,
                         remedy));
    }
    mtu_ = std::min(mtu_, most);
}

bool Device::can_send_chains(std::uint64_t tx_offloads) const {
    const DeviceSpec& spec = settings_.spec;
    switch (spec.driver()) {
        case Driver::memif:
            // 22.11 gathers a chain into one buffer. Later drivers have a fast path that gives each segment a
            // descriptor, and can leave it marked as chained.
            return RTE_VER_YEAR <= 22 && spec.get("zero-copy").value_or("no") == "no";
        case Driver::pcap:
            // It gathers a chain into a buffer of this size.
            return frame_length_for(mtu_) <= RTE_ETHER_MAX_JUMBO_FRAME_LEN;
        default:
            // The null driver only frees them, unless it is told to copy each from its first segment.
            return spec.name().starts_with("net_null") ? spec.get_number("copy").value_or(0) == 0
                                                       : (tx_offloads & RTE_ETH_TX_OFFLOAD_MULTI_SEGS) != 0;
    }
}

void Device::configure() {
    rte_eth_dev_info info{};
    check(rte_eth_dev_info_get(*port_, &info), "query");
    choose_mtu(reported_mtu(info));

    rte_eth_conf conf{};
    conf.rxmode.mtu = std::clamp<std::uint32_t>(mtu_, info.min_mtu, reported_mtu(info));
    if (settings_.spec.driver() == Driver::pci && mtu_ > RTE_ETHER_MTU) {
        // A NIC's RX buffers may be shorter than our mbufs. What it scatters is joined again.
        conf.rxmode.offloads = info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_SCATTER;
    }
    takes_segments_ = settings_.wants_segments && can_send_chains(info.tx_offload_capa);
    if (takes_segments_) {
        conf.txmode.offloads = info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_MULTI_SEGS;
    }
    check(rte_eth_dev_configure(*port_, 1, 1, &conf), "configure");
    check(rte_eth_dev_adjust_nb_rx_tx_desc(*port_, &rx_descriptors_, &tx_descriptors_), "size the rings of");
    const auto node = static_cast<unsigned>(socket());
    check(rte_eth_rx_queue_setup(*port_, 0, rx_descriptors_, node, nullptr, mempool_->get()),
          "set up the RX queue of");
    check(rte_eth_tx_queue_setup(*port_, 0, tx_descriptors_, node, nullptr), "set up the TX queue of");

    if (settings_.spec.driver() == Driver::pci || settings_.spec.driver() == Driver::af_packet) {
        rte_ether_addr address{};
        check(rte_eth_macaddr_get(*port_, &address), "read the MAC address of");
        mac_ = wire::load<wire::MacAddress>(&address);
    }
}

void Device::start() {
    check(rte_eth_dev_start(*port_), "start");
    is_started_ = true;
    // A device that has no address filter says that it does not support turning it off. An untrusted VF
    // refuses, and still works for its own address.
    for (const auto accept_all : {rte_eth_promiscuous_enable, rte_eth_allmulticast_enable}) {
        const int result = accept_all(*port_);
        has_address_filter_ |= result != 0 && result != -ENOTSUP;
    }
}

std::optional<DeviceQueues> Device::link() {
    if (!is_started_) {
        return std::nullopt;
    }
    const Driver driver = settings_.spec.driver();
    // The tap driver looks its interface up by name, and loses it when it moves to another namespace.
    if (rte_eth_link state{}; driver != Driver::tap) {
        const int result = rte_eth_link_get_nowait(*port_, &state);
        if (result != -ENOTSUP && (result != 0 || state.link_status != RTE_ETH_LINK_UP)) {
            return std::nullopt;
        }
    }
    next_attempt_ = Clock::now() + retry_interval;
    return DeviceQueues{*port_, frame_length_for(mtu_), driver != Driver::tap && driver != Driver::pcap};
}

LinkProperties Device::link_properties() const {
    LinkProperties link{.frames_in_flight = frames_in_flight_};
    // A virtual device reports a speed too, which it does not keep to.
    if (settings_.spec.driver() == Driver::pci && port_) {
        rte_eth_link state{};
        const bool is_known = rte_eth_link_get(*port_, &state) == 0 && state.link_status == RTE_ETH_LINK_UP &&
                              state.link_speed != RTE_ETH_SPEED_NUM_UNKNOWN;
        if (const std::uint32_t speed = is_known ? state.link_speed : highest_speed(*port_);
            speed != RTE_ETH_SPEED_NUM_NONE) {
            link.speed = mbps(speed);
        }
    }
    return link;
}

void Device::reconnect() {
    if (!is_client() || Clock::now() < next_attempt_) {
        return;
    }
    next_attempt_ = Clock::now() + retry_interval;
    if (!socket_->is_abstract && !is_bound(socket_->path)) {
        return;
    }
    const InterruptPause pause;
    if (settings_.spec.driver() == Driver::memif) {
        // Starting is what connects, and it fails while there is no server.
        is_started_ = rte_eth_dev_stop(*port_) == 0 && rte_eth_dev_start(*port_) == 0;
    } else {
        remove();
        probe();
        configure();
        start();
    }
    if (is_started_) {
        next_attempt_ = Clock::now() + handshake_timeout;
    }
}

PortCounters Device::counters() const {
    PortCounters counters = earlier_counters_;
    if (rte_eth_stats stats{}; port_ && rte_eth_stats_get(*port_, &stats) == 0) {
        merge_counters(counters, {.rx_missed = stats.imissed,
                                  .rx_errors = stats.ierrors,
                                  .rx_no_mbuf = stats.rx_nombuf,
                                  .tx_errors = stats.oerrors});
    }
    return counters;
}

void Device::close() {
    if (port_) {
        const auto pause = socket_ ? std::make_unique<InterruptPause>() : nullptr;
        remove();
    }
}

/// A device that fails to close keeps its mbufs, which is how the failure shows.
void Device::remove() {
    rte_eth_dev_info info{};
    if (port_ && rte_eth_dev_info_get(*port_, &info) == 0) {
        earlier_counters_ = counters();
        if (rte_eth_dev_stop(*port_) == 0 && rte_eth_dev_close(*port_) == 0) {
            rte_dev_remove(info.device);
        }
    }
    port_.reset();
    is_started_ = false;
}

void Device::check(int result, std::string_view action) const {
    const std::string complaints = take_dpdk_complaints();
    if (result < 0) {
        fail(fmt::format("DPDK cannot {} {} ({}): add `-- --log-level=*:debug` to see the driver's reasons",
                         action, settings_.spec.name(),
                         complaints.empty() ? rte_strerror(-result) : complaints));
    }
}

void Device::fail(std::string_view message) const {
    throw Error{fmt::format("port {}: {}", settings_.name, message)};
}

}  // namespace spindrift::dpdk
