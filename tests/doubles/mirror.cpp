// An answering stub for benchmarks. What a queue of a null device sends, it receives with the addresses
// swapped, so an RNIC is its own peer. With MIRROR_CROSSES set, the next queue receives it.
#include <array>
#include <cstdlib>
#include <utility>

#include <rte_ethdev.h>

#include "common/core/packet.hpp"
#include "common/driver/dpdk/ring.hpp"
#include "common/wire/icrc.hpp"
#include "tests/doubles/original.hpp"

namespace spindrift::test {
namespace {

using PacketRing = dpdk::Ring<Packet>;
constexpr std::size_t most_queues = 16;

std::array<void*, most_queues> rx_rings;
std::array<void*, most_queues> tx_rings;

std::uint16_t transmit(void* ring, rte_mbuf** mbufs, std::uint16_t count) {
    return static_cast<std::uint16_t>(
        static_cast<PacketRing*>(ring)->push({reinterpret_cast<Packet*>(mbufs), count}));
}

std::uint16_t receive(void* ring, rte_mbuf** mbufs, std::uint16_t most) {
    const std::span room{reinterpret_cast<Packet*>(mbufs), most};
    const std::size_t count = static_cast<PacketRing*>(ring)->pop(room);
    for (const Packet packet : room.first(count)) {
        if (wire::Frame frame;
            packet.parse(frame) == wire::ParseError::none && frame.is_roce && frame.is_ipv4()) {
            std::swap(frame.ethernet().source, frame.ethernet().destination);
            std::swap(frame.ipv4().source, frame.ipv4().destination);
            wire::write_icrc(frame);
        }
    }
    return static_cast<std::uint16_t>(count);
}

}  // namespace

extern "C" [[gnu::visibility("default")]] int rte_eth_dev_stop(std::uint16_t port_id) {
    for (void* ring : rx_rings) {
        for (Packet left{}; ring != nullptr && static_cast<PacketRing*>(ring)->pop({&left, 1}) == 1;) {
            rte_pktmbuf_free(left.mbuf());
        }
    }
    return ORIGINAL(rte_eth_dev_stop)(port_id);
}

extern "C" [[gnu::visibility("default")]] int rte_eth_dev_start(std::uint16_t port_id) {
    rte_eth_dev_info info{};
    if (ORIGINAL(rte_eth_dev_start)(port_id) != 0 || rte_eth_dev_info_get(port_id, &info) != 0) {
        return -EIO;
    }
    const std::size_t shift = std::getenv("MIRROR_CROSSES") != nullptr ? 1 : 0;
    for (std::size_t queue = 0; queue < info.nb_tx_queues; ++queue) {
        tx_rings.at(queue) = rx_rings.at((queue + shift) % info.nb_tx_queues) = new PacketRing{256};
    }
    rte_eth_fp_ops[port_id].rx_pkt_burst = receive;
    rte_eth_fp_ops[port_id].tx_pkt_burst = transmit;
    rte_eth_fp_ops[port_id].rxq.data = rx_rings.data();
    rte_eth_fp_ops[port_id].txq.data = tx_rings.data();
    return 0;
}

}  // namespace spindrift::test
