#include "common/dpdk/runtime.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>
#include <rte_malloc.h>
#include <rte_mbuf.h>

#include "common/capture/capture.hpp"
#include "common/dpdk/ring.hpp"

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
    start_eal(settings, devices, {base_memory.count + shape.memory().count});
    fit_to_memory(shape);
    add_lcores(shape);
    for (Attachment& attachment : devices_) {
        Device& device = attachment.device;
        const int socket = device.socket();
        if (socket >= 0 && !settings.lcores.empty() &&
            !is_on_numa_node(settings.lcores[device.settings().lcore], socket)) {
            log_(Severity::warning,
                 fmt::format("port {} is on NUMA node {} and its lcore is not, which is slower",
                             device.settings().name, socket));
        }
        device.open(mempool_on(socket, shape));
    }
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
        reserved += attachment.device.mbufs_held() + in_port;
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
        return attachment.device.settings().spec.driver() == Driver::pci;
    });
    const Idle idle = settings_.idle.value_or(has_nic ? Idle::yield : Idle::sleep);
    for (unsigned index = 0; index < settings_.lcore_count(); ++index) {
        int socket = SOCKET_ID_ANY;
        for (const Attachment& attachment : devices_) {
            if (attachment.device.settings().lcore == index && socket < 0) {
                socket = attachment.device.socket();
            }
        }
        lcores_.emplace_back(index,
                             settings_.lcores.empty() ? eal_worker_cpus() : Cpus{settings_.lcores[index]},
                             idle, std::make_unique<MbufPool>(mempool_on(socket, shape)));
    }
}

Port& Runtime::attach(std::size_t device, Engine& engine, PortId port, const Wiring& wiring) {
    Attachment& attachment = devices_[device];
    attachment.port =
        &lcores_[attachment.device.settings().lcore].add_port(engine, port, settings_.burst, wiring);
    attachment.port->set_link(Time{}, watch(attachment));
    return *attachment.port;
}

std::array<Port*, 2> Runtime::join(const End& a, const End& b, unsigned slots) {
    Ring<Packet>* const forth = rings_.emplace_back(std::make_unique<Ring<Packet>>(slots)).get();
    Ring<Packet>* const back = rings_.emplace_back(std::make_unique<Ring<Packet>>(slots)).get();
    const auto plug = [&](const End& end, RingPair rings) {
        Port& port = lcores_[end.lcore].add_port(end.engine, end.port,
                                                 std::min<std::size_t>(slots / 2, max_burst), end.wiring);
        port.set_link(Time{}, rings);
        return &port;
    };
    return {plug(a, {back, forth}), plug(b, {forth, back})};
}

void Runtime::rewire(std::span<const std::pair<Plug, Wiring>> ports, capture::CaptureSet& captures) {
    std::vector<capture::Capture*> used;
    for (const std::pair<Plug, Wiring>& each : ports) {
        std::ranges::copy(each.second.in.captures, std::back_inserter(used));
        std::ranges::copy(each.second.out.captures, std::back_inserter(used));
    }
    for (std::size_t lcore = 0; lcore < lcores_.size(); ++lcore) {
        lcores_[lcore].call([&](Time now) {
            for (const auto& [plug, wiring] : ports) {
                if (plug.lcore == lcore) {
                    plug.port->rewire(now, wiring);
                }
            }
        });
    }
    captures.keep_only(used);
}

void Runtime::start() {
    clock_ = TscClock::calibrated_since(created_);
    for (Lcore& lcore : lcores_) {
        lcore.start(*clock_);
    }
}

void Runtime::maintain() {
    for (const Lcore& lcore : lcores_) {
        lcore.check();
    }
    for (Attachment& attachment : devices_) {
        const bool was_up = attachment.is_up;
        const Link link = watch(attachment);
        if (attachment.is_up != was_up) {
            lcores_[attachment.device.settings().lcore].call(
                [&](Time now) { attachment.port->set_link(now, link); });
            log_(Severity::info, fmt::format("port {}: link {}", attachment.device.settings().name,
                                             attachment.is_up ? "up" : "down"));
        }
        if (!attachment.is_up) {
            reconnect(attachment);
        }
    }
}

Link Runtime::watch(Attachment& attachment) {
    const auto queues = attachment.device.link();
    attachment.is_up = queues.has_value();
    return queues ? Link{*queues} : Link{};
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
        if (attachment.port != nullptr) {
            attachment.port->discard_waiting();
        }
    }
}

PortCounters Runtime::counters(std::size_t device) {
    const Attachment& attachment = devices_[device];
    PortCounters counters = attachment.device.counters();
    lcores_[attachment.device.settings().lcore].call(
        [&](Time /*now*/) { merge_counters(counters, attachment.port->counters()); });
    return counters;
}

std::uint64_t Runtime::close() {
    stop();
    for (const auto& ring : rings_) {
        for (Packet packet{}; ring->pop({&packet, 1}) == 1;) {
            rte_pktmbuf_free(packet.mbuf());
        }
    }
    for (Attachment& attachment : devices_) {
        attachment.port = nullptr;
        attachment.device.close();
    }
    for (Lcore& lcore : lcores_) {
        lcore.release();
    }
    std::uint64_t leaked = 0;
    for (const auto& [socket, mempool] : mempools_) {
        leaked += mempool.in_use();
    }
    return leaked;
}

}  // namespace spindrift::dpdk
