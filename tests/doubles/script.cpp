// Null devices that receive the frames of the file PORT_SCRIPT, in its order and for ever. Each record is a
// byte for the port, one for the length, and an untagged IPv4 frame. Every lap adds 16 to the PSNs. Only an
// ACK's ICRC follows that: a switch reads no other, and a cost that both contenders bear would flatter the
// slower.
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <vector>

#include <rte_ethdev.h>

#include "common/core/packet.hpp"
#include "common/wire/icrc.hpp"
#include "tests/doubles/original.hpp"

namespace spindrift::test {
namespace {

constexpr std::uint32_t packets_per_lap = 16;
constexpr std::size_t bth_offset =
    sizeof(wire::EthernetHeader) + sizeof(wire::Ipv4Header) + sizeof(wire::UdpHeader);

std::vector<std::uint8_t> script;
std::size_t next_record = 0;
std::uint32_t psn_shift = 0;

void fill(Packet packet, const std::uint8_t* record) {
    packet.set_length(record[1]);
    rte_memcpy(packet.data(), record + 2, record[1]);
    const auto bth = wire::load<wire::Bth>(record + 2 + bth_offset);
    wire::view_as<wire::Bth>(packet.data() + bth_offset)
        .ack_request_and_psn.set((bth.ack_request_and_psn.get() & ~wire::Psn::mask) |
                                 (bth.psn() + psn_shift).value());
    if (wire::Frame frame;
        bth.opcode == wire::Opcode::acknowledge && packet.parse(frame) == wire::ParseError::none) {
        wire::write_icrc(frame);
    }
}

std::uint16_t receive(std::uint16_t port, std::uint16_t /*queue*/, rte_mbuf** mbufs, std::uint16_t count,
                      std::uint16_t most, void* pool) {
    for (; count < most && script[next_record] == port; ++count) {
        mbufs[count] = rte_pktmbuf_alloc(static_cast<rte_mempool*>(pool));
        if (mbufs[count] == nullptr) {
            break;
        }
        fill(Packet{mbufs[count]}, &script[next_record]);
        next_record += 2 + script[next_record + 1];
        if (next_record == script.size()) {
            next_record = 0;
            psn_shift += packets_per_lap;
        }
    }
    return count;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] int rte_eth_rx_queue_setup(
    std::uint16_t port_id, std::uint16_t rx_queue_id, std::uint16_t nb_rx_desc, unsigned socket_id,
    const rte_eth_rxconf* rx_conf, rte_mempool* mb_pool) {
    const char* path = std::getenv("PORT_SCRIPT");
    std::ifstream file{path != nullptr ? path : "", std::ios::binary};
    script.assign(std::istreambuf_iterator{file}, {});
    if (script.empty()) {
        return -ENOENT;
    }
    const int result =
        ORIGINAL(rte_eth_rx_queue_setup)(port_id, rx_queue_id, nb_rx_desc, socket_id, rx_conf, mb_pool);
    return result == 0 && rte_eth_add_rx_callback(port_id, rx_queue_id, receive, mb_pool) == nullptr
               ? -ENOTSUP
               : result;
}

}  // namespace spindrift::test
