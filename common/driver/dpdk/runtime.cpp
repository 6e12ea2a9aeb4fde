#include "common/driver/dpdk/runtime.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>
#include <rte_malloc.h>
#include <rte_mbuf.h>

#include "common/driver/dpdk/ring.hpp"

namespace spindrift::dpdk {
namespace {

constexpr std::uint32_t min_engine_packets = 256;
constexpr std::uint32_t segment_packets = 4096;

/// For the EAL's and the drivers' own structures.
constexpr Bytes base_memory = mebibytes(48);

}  // namespace

std::size_t Runtime::max_devices() {
    return RTE_MAX_ETHPORTS;
}

Runtime::Runtime(const Settings& settings, std::span<const DeviceSettings> devices, const Demand& demand,
                 Log log)
    : settings_(settings), log_(std::move(log)), has_hugepages_(uses_hugepages(settings, devices)) {
    for (const std::uint16_t cpu : settings.lcores) {
        if (const auto problem = cpu_problem(cpu)) {
            throw Error{*problem};
        }
    }
    for (const DeviceSettings& device : devices) {
        devices_.emplace_back(device, settings);
    }
    Mempool::Shape shape = plan_mempool(demand);
    const bool has_paged = std::ranges::any_of(
        devices_, [](const Attachment& attachment) { return attachment.device.needs_own_mempool(); });
    start_eal(settings, devices, {base_memory.count + shape.memory().count * (has_paged ? 2 : 1)});
    fit_to_memory(shape);
    add_lcores(shape);
    std::string name;
    try {
        for (Attachment& attachment : devices_) {
            name = attachment.device.settings().name;
            open(attachment.device, shape);
        }
        for (Attachment& attachment : devices_) {
            name = attachment.device.settings().name;
            if (MemifRelay* relay = relay_for(attachment.device.settings().spec)) {
                relay->listen();
            }
        }
    } catch (const std::system_error& error) {
        throw Error{fmt::format("port {}: {}", name, error.what())};
    }
}

void Runtime::open(Device& device, const Mempool::Shape& shape) {
    const int socket = device.socket();
    if (socket >= 0 && !settings_.lcores.empty() &&
        !std::ranges::all_of(device.settings().lcores, [&](std::size_t lcore) {
            return is_on_numa_node(settings_.lcores[lcore], socket);
        })) {
        log_(Severity::warning,
             fmt::format("port {} is on NUMA node {} and its lcore is not, which is slower",
                         device.settings().name, socket));
    }
    if (device.needs_own_mempool() && !paged_mempool_) {
        paged_mempool_.emplace(Mempool::Shape{shape.count, device.mbuf_capacity(), shape.has_one_lcore},
                               SOCKET_ID_ANY, "paged");
    }
    device.open(device.needs_own_mempool() ? *paged_mempool_ : mempool_on(socket, shape),
                relay_for(device.settings().spec));
}

MemifRelay* Runtime::relay_for(const DeviceSpec& spec) {
    if (spec.driver() != Pmd::memif) {
        return nullptr;
    }
    const ControlSocket socket = *spec.control_socket();
    const std::string key = socket.is_server ? (socket.is_abstract ? '@' : '/') + socket.path : spec.name();
    return &relays_.try_emplace(key, spec).first->second;
}

Runtime::~Runtime() {
    stop();
}

Mempool::Shape Runtime::plan_mempool(const Demand& demand) {
    const auto lcores = static_cast<std::uint32_t>(settings_.lcore_count());
    Mempool::Shape shape{.capacity = std::max<std::uint32_t>(RTE_MBUF_DEFAULT_DATAROOM, demand.frame_length),
                         .has_one_lcore = lcores == 1};
    constexpr auto in_port = static_cast<std::uint32_t>(2 * max_burst);
    std::uint32_t reserved =
        demand.link_packets + lcores * (Mempool::idle_per_lcore + (lcores - 1) * (link_slots + in_port));
    for (const Attachment& attachment : devices_) {
        shape.capacity = std::max(shape.capacity, attachment.device.mbuf_capacity());
        reserved += attachment.device.mbufs_held() +
                    in_port * static_cast<std::uint32_t>(attachment.device.settings().lcores.size());
        if (attachment.device.settings().wants_segments) {
            spare_packets_ = segment_packets;
        }
    }
    const std::uint32_t least = reserved + lcores * min_engine_packets;
    const std::uint32_t wanted = std::max(least, reserved + demand.engine_packets);
    shape.count = settings_.mbufs.value_or(wanted + spare_packets_);
    if (shape.count < least) {
        throw Error{
            fmt::format("dpdk.mbufs is {}, but these ports and lcores need at least {}: raise it, or "
                        "lower dpdk.rx_descriptors",
                        shape.count, least)};
    }
    spare_packets_ = std::min(spare_packets_, shape.count - std::min(shape.count, wanted));
    engine_packets_ = shape.count - reserved - spare_packets_;
    return shape;
}

/// The user's own `-m` may be less than we would have asked for.
void Runtime::fit_to_memory(Mempool::Shape& shape) {
    rte_malloc_socket_stats heap{};
    if (has_hugepages_ || settings_.mbufs || rte_malloc_get_socket_stats(0, &heap) != 0) {
        return;
    }
    const auto is_too_large = [&] {
        return shape.memory().count + base_memory.count / 4 > heap.heap_freesz_bytes;
    };
    if (is_too_large()) {
        shape.count -= std::exchange(spare_packets_, 0);
    }
    const std::uint32_t wanted = shape.count;
    while (is_too_large() && engine_packets_ / 2 >= settings_.lcore_count() * min_engine_packets) {
        shape.count -= engine_packets_ / 2;
        engine_packets_ -= engine_packets_ / 2;
    }
    if (shape.count < wanted) {
        log_(Severity::warning,
             fmt::format("DPDK's memory is too small for {} mbufs, so there are {}, and queues "
                         "fill sooner",
                         wanted, shape.count));
    }
}

const Mempool& Runtime::mempool_on(int socket, const Mempool::Shape& shape) {
    // Without hugepages, DPDK's memory is not by node.
    if ((socket < 0 || !has_hugepages_) && !mempools_.empty()) {
        return mempools_.begin()->second;
    }
    const int node = has_hugepages_ ? socket : SOCKET_ID_ANY;
    return mempools_.try_emplace(node, shape, node).first->second;
}

void Runtime::add_lcores(const Mempool::Shape& shape) {
    // A NIC's RX ring would overflow during a sleep, where a virtual link makes its sender wait.
    const bool has_nic = std::ranges::any_of(devices_, [](const Attachment& attachment) {
        return attachment.device.settings().spec.driver() == Pmd::pci;
    });
    const Idle idle = settings_.idle.value_or(has_nic ? Idle::yield : Idle::sleep);
    for (unsigned index = 0; index < settings_.lcore_count(); ++index) {
        int socket = SOCKET_ID_ANY;
        for (const Attachment& attachment : devices_) {
            if (std::ranges::count(attachment.device.settings().lcores, index) > 0 && socket < 0) {
                socket = attachment.device.socket();
            }
        }
        lcores_.emplace_back(index,
                             settings_.lcores.empty() ? eal_worker_cpus() : Cpus{settings_.lcores[index]},
                             idle, std::make_unique<MbufPool>(mempool_on(socket, shape)));
    }
}

Ring<Packet>* Runtime::make_ring(unsigned slots) {
    return rings_.emplace_back(std::make_unique<Ring<Packet>>(slots)).get();
}

std::span<Port* const> Runtime::attach(std::size_t device, std::span<const End> ends) {
    Attachment& attachment = devices_[device];
    const LinkProperties& link = attachment.device.link_properties();
    if (ends.size() > 1 || link.pauses == Pauses::nic) {
        attachment.lanes = std::make_unique<Lanes>(
            Lanes::Shape{ends.size(), attachment.device.has_queues_for_lanes(), link, settings_.shaper_slack},
            [&] { return make_ring(Lanes::ring_slots); });
    }
    for (const End& end : ends) {
        Port& port = lcores_[end.lcore].add_port(end.engine, end.port, settings_.burst, end.wiring);
        if (attachment.lanes) {
            port.join(*attachment.lanes, static_cast<LaneId>(attachment.ports.size()));
        }
        attachment.ports.push_back(&port);
    }
    follow_link(attachment, true);
    return attachment.ports;
}

std::array<Port*, 2> Runtime::join(const End& a, const End& b, unsigned slots) {
    Ring<Packet>* const forth = make_ring(slots);
    Ring<Packet>* const back = make_ring(slots);
    const auto plug = [&](const End& end, RingPair rings) {
        Port& port = lcores_[end.lcore].add_port(end.engine, end.port,
                                                 std::min<std::size_t>(slots / 2, max_burst), end.wiring);
        port.set_link(Time{}, rings);
        return &port;
    };
    return {plug(a, {back, forth}), plug(b, {forth, back})};
}

void Runtime::start() {
    clock_ = TscClock::calibrated_since(created_);
    for (Lcore& lcore : lcores_) {
        lcore.start(*clock_);
    }
}

void Runtime::wait(Duration most) {
    std::vector<pollfd> watched;
    for (const auto& [key, relay] : relays_) {
        relay.add_descriptors(watched);
    }
    const timespec limit{most / seconds(1), most.nanoseconds() % seconds(1).nanoseconds()};
    if (ppoll(watched.data(), watched.size(), &limit, nullptr) > 0) {
        for (auto& [key, relay] : relays_) {
            relay.pump();
        }
    }
}

void Runtime::maintain() {
    for (const Lcore& lcore : lcores_) {
        lcore.check();
    }
    for (Attachment& attachment : devices_) {
        if (follow_link(attachment, false)) {
            const std::string at =
                attachment.speed ? fmt::format(" at {:g} Gb/s", attachment.speed->gbps()) : "";
            log_(Severity::info, fmt::format("port {}: link {}", attachment.device.settings().name,
                                             attachment.is_up ? "up" + at : "down"));
        }
        if (!attachment.is_up) {
            reconnect(attachment);
        }
    }
}

bool Runtime::follow_link(Attachment& attachment, bool is_first) {
    Device& device = attachment.device;
    std::optional<DeviceQueues> queues = device.link();
    const bool has_other_speed = std::exchange(attachment.speed, device.speed()) != device.speed();
    if (std::exchange(attachment.is_up, queues.has_value()) == queues.has_value() && !has_other_speed &&
        !is_first) {
        return false;
    }
    if (const auto fixed = device.settings().nic.speed;
        fixed && has_other_speed && fixed != attachment.speed) {
        log_(
            Severity::warning,
            fmt::format(
                "port {}: the link has {:g} Gb/s, so its driver has ignored `speed`: use the NIC's own tools",
                device.settings().name, attachment.speed->gbps()));
    }
    for (std::size_t lane = 0; lane < attachment.ports.size(); ++lane) {
        Link link;
        if (queues && (lane == 0 || device.has_queues_for_lanes())) {
            queues->queue = static_cast<std::uint16_t>(lane);
            link = *queues;
        } else if (queues) {
            link = RingPair{.out = attachment.lanes->way_out(static_cast<LaneId>(lane))};
        }
        lcores_[device.settings().lcores[lane]].call([&](Time now) {
            if (has_other_speed) {
                attachment.ports[lane]->set_speed(*attachment.speed);
            }
            attachment.ports[lane]->set_link(now, link);
        });
    }
    return true;
}

/// A server may die halfway through being connected to, and that is no reason for us to.
void Runtime::reconnect(Attachment& attachment) {
    try {
        attachment.device.reconnect();
    } catch (const Error& error) {
        if (attachment.last_error != error.what()) {
            attachment.last_error = error.what();
            log_(Severity::warning, attachment.last_error);
        }
    }
}

void Runtime::stop() {
    for (Lcore& lcore : lcores_) {
        lcore.stop();
    }
    for (Attachment& attachment : devices_) {
        std::ranges::for_each(attachment.ports, &Port::discard_waiting);
    }
}

std::uint64_t Runtime::close() {
    stop();
    for (const auto& ring : rings_) {
        for (Packet packet{}; ring->pop({&packet, 1}) == 1;) {
            rte_pktmbuf_free(packet.mbuf());
        }
    }
    for (Attachment& attachment : devices_) {
        attachment.ports.clear();
        attachment.device.close();
    }
    relays_.clear();
    for (Lcore& lcore : lcores_) {
        lcore.release();
    }
    // The paged pool is left out: af_xdp's driver never returns what is in its rings.
    std::uint64_t leaked = 0;
    for (const auto& [socket, mempool] : mempools_) {
        leaked += mempool.in_use();
    }
    return leaked;
}

}  // namespace spindrift::dpdk
