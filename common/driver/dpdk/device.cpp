#include "common/driver/dpdk/device.hpp"

#include <algorithm>

#include <fmt/core.h>
#include <rte_dev.h>
#include <rte_devargs.h>
#include <rte_ethdev.h>

#include "common/driver/dpdk/eal.hpp"
#include "common/driver/dpdk/host_checks.hpp"
#include "common/driver/dpdk/interrupt_pause.hpp"
#include "common/driver/dpdk/nic.hpp"

namespace spindrift::dpdk {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::milliseconds retry_interval = 50ms;
/// Generous, because a memif server does not survive a client that leaves before it has been greeted.
constexpr std::chrono::milliseconds handshake_timeout = 3s;

/// With its own header, an mbuf with this much room fits in a page. The kernel keeps 256 bytes of it.
constexpr std::uint32_t af_xdp_capacity = 3584;
constexpr std::uint32_t af_xdp_mtu = 3300;
/// For each of its fill, TX and completion rings.
constexpr std::uint32_t af_xdp_descriptors = 4096;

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
        case Pmd::pcap:
            return 0;
        case Pmd::memif:
            return 2U << std::min(spec.get_number("rsize").value_or(memif_default_log2), memif_max_log2);
        case Pmd::virtio_user:
            return 2 * std::min(spec.get_number("queue_size").value_or(virtio_default), virtio_max);
        default:
            return settings.rx_descriptors + 2U * settings.tx_descriptors;
    }
}

bool has_driver_for(const DeviceSpec& spec) {
    rte_devargs parsed{};
    const bool is_known = rte_devargs_parse(&parsed, spec.name().c_str()) == 0;
    std::free(parsed.data);
    return is_known;
}

}  // namespace

std::uint32_t frames_in_flight(const DeviceSettings& device, const Settings& settings) {
    const auto other_lanes = static_cast<std::uint32_t>(device.lcores.size() - 1);
    // What has been steered to a lane can have come by any queue.
    const std::uint32_t queues = device.spec.driver() == Pmd::pci ? other_lanes + 1 : 1;
    return queues * ring_frames(device.spec, settings) + 4U * settings.burst +
           other_lanes * 2 * Lanes::ring_slots;
}

bool takes_segments_by_default(const DeviceSpec& spec) {
    return spec.driver() != Pmd::pci && spec.driver() != Pmd::af_xdp && spec.driver() != Pmd::other;
}

Device::Device(DeviceSettings device, const Settings& settings)
    : settings_(std::move(device)),
      socket_(settings_.spec.control_socket()),
      rx_descriptors_(settings.rx_descriptors),
      tx_descriptors_(settings.tx_descriptors),
      link_{.frames_in_flight = frames_in_flight(settings_, settings), .ring_bytes = settings.tx_ring_bytes},
      mtu_(settings_.mtu.value_or(default_mtu)),
      memif_id_(settings_.spec.get_number("id").value_or(0)) {
    DeviceSpec& spec = settings_.spec;
    try {
        check_host(spec);
        looped_frames_ = looped_frames(spec);
    } catch (const Error& error) {
        fail(error.what());
    }
    // DPDK 22.11's memif driver leaves a descriptor marked as chained once a frame has spanned two buffers,
    // which garbles the frames that use it later. So no frame may need two.
    if (spec.driver() == Pmd::memif && spec.get_number("bsize").value_or(0) < frame_length_for(mtu_)) {
        spec.set("bsize", std::to_string(buffer_size_for(mtu_)));
    }
    if (const auto given = spec.get("mac"); given && spec.driver() != Pmd::tap) {
        mac_ = wire::MacAddress::parse(*given);
    }
}

std::uint32_t Device::mbuf_capacity() const {
    const DeviceSpec& spec = settings_.spec;
    if (needs_own_mempool()) {
        return af_xdp_capacity;
    }
    const char* const key = spec.driver() == Pmd::memif ? "bsize" : "framesz";
    return std::clamp<std::uint32_t>(spec.get_number(key).value_or(0), buffer_size_for(mtu_),
                                     UINT16_MAX - RTE_PKTMBUF_HEADROOM);
}

std::uint32_t Device::mbufs_held() const {
    const auto lanes = static_cast<std::uint32_t>(settings_.lcores.size());
    const std::uint32_t in_rings =
        needs_own_mempool() ? 3 * af_xdp_descriptors : rx_descriptors_ + tx_descriptors_;
    return lanes * in_rings +
           (lanes > 1 ? lanes * lanes * (Lanes::ring_slots + std::uint32_t{max_burst}) : 0) + looped_frames_;
}

int Device::socket() const {
    const auto port = settings_.spec.driver() == Pmd::pci ? find_port() : std::nullopt;
    return port ? rte_eth_dev_socket_id(*port) : SOCKET_ID_ANY;
}

/// vhost's client is not among them, since its library reconnects by itself.
bool Device::is_client() const {
    return socket_ && !socket_->is_server && settings_.spec.driver() != Pmd::vhost;
}

void Device::open(const Mempool& mempool, MemifRelay* relay) {
    mempool_ = &mempool;
    relay_ = relay;
    // A virtio-user client may not exist until later, and always can.
    takes_segments_ = settings_.wants_segments && settings_.spec.driver() == Pmd::virtio_user;
    // A virtio-user client cannot even be created without its server.
    if (!is_client() || settings_.spec.driver() == Pmd::memif) {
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
    if (spec.driver() == Pmd::pci) {
        fail(
            fmt::format("DPDK cannot use {} ({}): check that no other process has it, that you may open "
                        "/dev/vfio, and that its librte-net package is installed",
                        spec.name(), take_dpdk_complaints()));
    }
    if (!has_driver_for(spec)) {
        fail(
            fmt::format("DPDK has no driver for \"{}\": check the name, and that the driver's librte-net "
                        "package is installed",
                        spec.name()));
    }
    take_dpdk_complaints();
    const int result = rte_dev_probe((relay_ != nullptr ? relay_->redirect(spec) : spec).text().c_str());
    if (port_ = find_port(); result == 0 && port_) {
        return;
    }
    const std::string complaints = take_dpdk_complaints();
    fail(fmt::format(
        "DPDK cannot create {} ({}): {}", spec.text(),
        complaints.empty() ? "it is not a network device" : complaints.substr(0, complaints.find("; ")),
        spec.driver() == Pmd::tap ? "it needs CAP_NET_ADMIN, and an interface name that is free"
                                  : "check its arguments against the driver's guide"));
}

void Device::choose_mtu(std::uint32_t reported) {
    const DeviceSpec& spec = settings_.spec;
    std::uint32_t most = reported;
    std::string_view remedy = "lower it";
    // These report one MTU whatever they can carry.
    if (spec.driver() == Pmd::memif) {
        most = mtu_;
    } else if (spec.driver() == Pmd::af_packet) {
        const std::uint32_t frame = spec.get_number("framesz").value_or(af_packet_default_frame);
        most = std::min(interface_mtu(*spec.get("iface")).value_or(reported),
                        frame - frame_length_for(af_packet_frame_overhead));
        remedy = "lower it, or raise the interface's MTU and add framesz=16384,blocksz=16384";
    } else if (spec.driver() == Pmd::af_xdp) {
        most = std::min(interface_mtu(*spec.get("iface")).value_or(af_xdp_mtu), af_xdp_mtu);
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
        case Pmd::memif:
            // 22.11 gathers a chain into one buffer. Later drivers have a fast path that gives each segment a
            // descriptor, and can leave it marked as chained.
            return RTE_VER_YEAR <= 22 && spec.get("zero-copy").value_or("no") == "no";
        case Pmd::pcap:
            // It gathers a chain into a buffer of this size.
            return frame_length_for(mtu_) <= RTE_ETHER_MAX_JUMBO_FRAME_LEN;
        case Pmd::null:
            // It only frees them, unless it is told to copy each from its first segment.
            return spec.get_number("copy").value_or(0) == 0;
        default:
            return (tx_offloads & RTE_ETH_TX_OFFLOAD_MULTI_SEGS) != 0;
    }
}

/// A pcap device has a queue for each of its files.
void Device::choose_queues(const rte_eth_dev_info& info, rte_eth_conf& conf) {
    const auto lanes = static_cast<std::uint16_t>(settings_.lcores.size());
    const std::uint64_t hashed =
        info.flow_type_rss_offloads & (RTE_ETH_RSS_IP | RTE_ETH_RSS_UDP | RTE_ETH_RSS_TCP);
    const bool can_spread =
        nic_ ? settings_.allows_rss && hashed != 0
             : settings_.spec.driver() == Pmd::pcap || settings_.spec.driver() == Pmd::null;
    queues_ = can_spread && lanes <= std::min(info.max_rx_queues, info.max_tx_queues) ? lanes : 1;
    if (nic_ && queues_ > 1) {
        conf.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
        conf.rx_adv_conf.rss_conf.rss_hf = hashed;
    }
}

void Device::configure() {
    rte_eth_dev_info info{};
    check(rte_eth_dev_info_get(*port_, &info), "query");
    choose_mtu(reported_mtu(info));

    rte_eth_conf conf{};
    conf.rxmode.mtu = std::clamp<std::uint32_t>(mtu_, info.min_mtu, reported_mtu(info));
    if (is_nic(info)) {
        nic_ = {info.driver_name};
        try {
            conf.link_speeds = link_speeds(info, settings_.nic.speed);
        } catch (const Error& error) {
            fail(error.what());
        }
        if (const std::vector<Rate> speeds = speeds_of(info); !speeds.empty()) {
            link_.speed = settings_.nic.speed.value_or(speeds.back());
        }
    } else if (settings_.nic.speed || settings_.nic.fec || settings_.nic.pauses) {
        fail(fmt::format(
            "`speed`, `fec` and `pauses` are for NICs, and {} is a virtual device: `rate` shapes it",
            settings_.spec.name()));
    }
    choose_queues(info, conf);
    takes_segments_ = settings_.wants_segments && can_send_chains(info.tx_offload_capa);
    if (takes_segments_) {
        conf.txmode.offloads = info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_MULTI_SEGS;
    }
    // An mbuf holds any frame, and scattering has a price: bnxt fills a further ring of four times the size.
    // So it is only for a NIC whose buffers are shorter. What that scatters is joined again.
    try {
        set_up_queues(conf);
    } catch (const Error&) {
        conf.rxmode.offloads = info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_SCATTER;
        if (!nic_ || conf.rxmode.offloads == 0) {
            throw;
        }
        set_up_queues(conf);
    }

    if (nic_ || settings_.spec.driver() == Pmd::af_packet || settings_.spec.driver() == Pmd::af_xdp) {
        rte_ether_addr address{};
        check(rte_eth_macaddr_get(*port_, &address), "read the MAC address of");
        mac_ = wire::load<wire::MacAddress>(&address);
    }
}

void Device::set_up_queues(const rte_eth_conf& conf) {
    check(rte_eth_dev_configure(*port_, queues_, queues_, &conf), "configure");
    // ena, and mlx5 before 22.11.6, ignore the MTU in the configuration.
    const int result = nic_ ? rte_eth_dev_set_mtu(*port_, static_cast<std::uint16_t>(conf.rxmode.mtu)) : 0;
    check(result == -ENOTSUP ? 0 : result, "set the MTU of");
    check(rte_eth_dev_adjust_nb_rx_tx_desc(*port_, &rx_descriptors_, &tx_descriptors_), "size the rings of");
    const auto node = static_cast<unsigned>(socket());
    for (std::uint16_t queue = 0; queue < queues_; ++queue) {
        check(rte_eth_rx_queue_setup(*port_, queue, rx_descriptors_, node, nullptr, mempool_->get()),
              "set up an RX queue of");
        check(rte_eth_tx_queue_setup(*port_, queue, tx_descriptors_, node, nullptr), "set up a TX queue of");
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
    if (nic_) {
        set_up_nic();
    }
}

void Device::set_up_nic() {
    if (settings_.nic.fec) {
        const int result = set_fec(*port_, *settings_.nic.fec);
        if (result == -ENOTSUP) {
            fail(fmt::format("{} cannot set FEC: remove `fec`, and use the NIC's own tools", nic_->driver));
        }
        check(result, "set the FEC of");
    }
    link_.pauses = nic_->pauses =
        set_up_pauses(*port_, nic_->driver, settings_.nic.pauses, settings_.lossless);
    rte_eth_xstats_reset(*port_);
    take_dpdk_complaints();
}

std::optional<DeviceQueues> Device::link() {
    if (!is_started_ || (relay_ != nullptr && !relay_->is_established(memif_id_))) {
        return std::nullopt;
    }
    const Pmd driver = settings_.spec.driver();
    // The tap driver looks its interface up by name, and loses it when it moves to another namespace.
    if (rte_eth_link state{}; driver != Pmd::tap) {
        const int result = rte_eth_link_get_nowait(*port_, &state);
        if (result != -ENOTSUP && (result != 0 || state.link_status != RTE_ETH_LINK_UP)) {
            return std::nullopt;
        }
        if (nic_ && state.link_speed != RTE_ETH_SPEED_NUM_NONE &&
            state.link_speed != RTE_ETH_SPEED_NUM_UNKNOWN) {
            nic_->speed = mbps(state.link_speed);
        }
    }
    last_attempt_ = Clock::now();
    is_connecting_ = false;
    return DeviceQueues{*port_, frame_length_for(mtu_), driver != Pmd::tap && driver != Pmd::pcap};
}

void Device::reconnect() {
    if (relay_ != nullptr) {
        relay_->release(memif_id_);
        is_connecting_ &= relay_->has_connections();
    }
    if (!is_client() ||
        Clock::now() < last_attempt_ + (is_connecting_ ? handshake_timeout : retry_interval)) {
        return;
    }
    last_attempt_ = Clock::now();
    is_connecting_ = false;
    if (relay_ != nullptr ? !relay_->dial() : !is_bound(socket_->path)) {
        return;
    }
    const InterruptPause pause;
    if (relay_ != nullptr) {
        // Starting is what connects.
        is_started_ = rte_eth_dev_stop(*port_) == 0 && rte_eth_dev_start(*port_) == 0;
        relay_->pump();
    } else {
        remove();
        probe();
        configure();
        start();
    }
    is_connecting_ = is_started_;
}

std::optional<NicReading> Device::read_nic() const {
    std::optional<NicReading> reading = nic_;
    if (reading && port_) {
        reading->xstats = read_xstats(*port_);
    }
    return reading;
}

DeviceCounters Device::counters() const {
    DeviceCounters counters = earlier_counters_;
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
