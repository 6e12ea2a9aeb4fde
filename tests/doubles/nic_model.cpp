#include "tests/doubles/nic_model.hpp"

#include <algorithm>
#include <cstring>
#include <iterator>
#include <span>
#include <sstream>

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

namespace spindrift::test {
namespace {

constexpr std::uint32_t ethernet_header = 14;
constexpr std::uint32_t vlan_tag = 4;
/// The preamble, the FCS and the gap.
constexpr std::uint32_t wire_overhead = 24;

std::uint16_t big_endian_at(const std::uint8_t* bytes) {
    return static_cast<std::uint16_t>(bytes[0] << 8 | bytes[1]);
}

}  // namespace

NicModel* NicModel::of(std::uint16_t port) {
    static std::map<std::string, NicModel> all;
    std::array<char, RTE_ETH_NAME_MAX_LEN> name{};
    if (rte_eth_dev_get_name_by_port(port, name.data()) != 0) {
        return nullptr;
    }
    const char* description = std::getenv(("NIC_DOUBLE_" + std::string{name.data()}).c_str());
    return description != nullptr ? &all.try_emplace(name.data(), description).first->second : nullptr;
}

NicModel::NicModel(const std::string& description) {
    std::istringstream words{description};
    std::string path;
    words >> path >> end_ >> driver;
    habits_.assign(std::istream_iterator<std::string>{words}, {});
    const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
    if (ftruncate(file, sizeof(Cable)) != 0) {
        std::abort();
    }
    cable = static_cast<Cable*>(mmap(nullptr, sizeof(Cable), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
    close(file);
    own().mtu = RTE_ETHER_MTU;
    own().keeps_roce = has("keeps-roce") ? 1 : 0;
    own().forwards_mac_control = has("open-mac") ? 1 : 0;
}

bool NicModel::has(std::string_view habit) const {
    return std::ranges::find(habits_, habit) != habits_.end();
}

int NicModel::start(std::uint16_t port) {
    const bool scatters = (conf.rxmode.offloads & RTE_ETH_RX_OFFLOAD_SCATTER) != 0;
    rx_buffers_.resize(std::size_t{rx_descriptors} * queue_count * (scatters && has("greedy") ? 5 : 1));
    if (rte_pktmbuf_alloc_bulk(pool, rx_buffers_.data(), static_cast<unsigned>(rx_buffers_.size())) != 0) {
        rx_buffers_.clear();
        return -ENOMEM;
    }
    notes["rx_ring_mbufs"] = rx_buffers_.size();
    notes["link_speeds"] = conf.link_speeds;
    for (std::uint16_t index = 0; index < queue_count; ++index) {
        queue_pointers_.at(index) = &(queues_.at(index) = {this, index});
    }
    own().queue_count = conf.rxmode.mq_mode == RTE_ETH_MQ_RX_RSS ? queue_count : 1;
    auto& operations = rte_eth_fp_ops[port];
    operations.rx_pkt_burst = receive;
    operations.tx_pkt_burst = transmit;
    operations.rxq.data = operations.txq.data = queue_pointers_.data();
    return 0;
}

void NicModel::stop() {
    own().queue_count = 0;
    std::ranges::for_each(rx_buffers_, rte_pktmbuf_free);
    std::ranges::for_each(tx_ring_, rte_pktmbuf_free);
    rx_buffers_.clear();
    tx_ring_.clear();
}

bool NicModel::deliver(const rte_mbuf& frame) const {
    Cable::End& peer = cable->ends.at(1 - end_);
    std::array<std::uint8_t, sizeof(Cable::Slot::bytes)> whole;
    const auto* bytes =
        static_cast<const std::uint8_t*>(rte_pktmbuf_read(&frame, 0, frame.pkt_len, whole.data()));
    const std::uint16_t type = big_endian_at(bytes + 12);
    const bool is_udp = type == RTE_ETHER_TYPE_IPV4 && bytes[23] == IPPROTO_UDP;
    const std::uint32_t queues = peer.queue_count;
    if (queues == 0 || frame.pkt_len > std::min(peer.mtu + vlan_tag, cable->mtu.load()) + ethernet_header ||
        (type == 0x8808 && (has("drops-pauses") || peer.forwards_mac_control == 0)) ||
        (is_udp && big_endian_at(bytes + 36) == 4791 && peer.keeps_roce != 0)) {
        return true;
    }
    const std::string_view addresses_and_ports{reinterpret_cast<const char*>(bytes) + 26, 12};
    Cable::RxRing& ring =
        peer.rings.at(is_udp ? std::hash<std::string_view>{}(addresses_and_ports) % queues : 0);
    if (ring.written - ring.read == Cable::slots) {
        const bool is_paused = peer.has_pfc != 0 && own().has_pfc != 0;
        peer.discards += is_paused ? 0 : 1;
        return !is_paused;
    }
    Cable::Slot& slot = ring.frames.at(ring.written % Cable::slots);
    std::memcpy(slot.bytes.data(), bytes, slot.length = frame.pkt_len);
    ++ring.written;
    return true;
}

void NicModel::drain() {
    const Clock::time_point now = Clock::now();
    while (!tx_ring_.empty() && wire_free_at_ <= now) {
        rte_mbuf* frame = tx_ring_.front();
        const std::uint32_t megabits = cable->megabits;
        if (megabits != 0 && !deliver(*frame)) {
            wire_free_at_ = now;
            return;
        }
        wire_free_at_ +=
            std::chrono::nanoseconds{megabits != 0 ? (frame->pkt_len + wire_overhead) * 8000 / megabits : 0};
        tx_ring_bytes_ -= frame->pkt_len;
        tx_ring_.pop_front();
        rte_pktmbuf_free(frame);
    }
    wire_free_at_ = tx_ring_.empty() ? std::max(wire_free_at_, now) : wire_free_at_;
}

std::uint16_t NicModel::transmit(void* queue, rte_mbuf** frames, std::uint16_t count) {
    NicModel& nic = *static_cast<Queue*>(queue)->nic;
    const std::scoped_lock lock{nic.mutex};
    nic.drain();
    count = static_cast<std::uint16_t>(std::min<std::size_t>(
        count, std::size_t{nic.tx_descriptors} * nic.queue_count - nic.tx_ring_.size()));
    for (rte_mbuf* frame : std::span{frames, count}) {
        nic.tx_ring_.push_back(frame);
        nic.tx_ring_bytes_ += frame->pkt_len;
    }
    std::uint64_t& peak = nic.notes["tx_ring_peak_bytes"];
    peak = std::max(peak, nic.tx_ring_bytes_);
    nic.notes["tx_q" + std::to_string(static_cast<Queue*>(queue)->index) + "_packets"] += count;
    nic.drain();
    return count;
}

std::uint16_t NicModel::receive(void* queue, rte_mbuf** frames, std::uint16_t most) {
    const auto [nic, index] = *static_cast<Queue*>(queue);
    const std::scoped_lock lock{nic->mutex};
    nic->drain();
    Cable::RxRing& ring = nic->own().rings.at(index);
    std::uint16_t count = 0;
    for (; count < most && ring.read != ring.written; ++count, ++ring.read) {
        frames[count] = rte_pktmbuf_alloc(nic->pool);
        if (frames[count] == nullptr) {
            break;
        }
        const Cable::Slot& slot = ring.frames.at(ring.read % Cable::slots);
        std::memcpy(rte_pktmbuf_append(frames[count], static_cast<std::uint16_t>(slot.length)),
                    slot.bytes.data(), slot.length);
    }
    if (count > 0) {
        nic->notes["rx_q" + std::to_string(index) + "_packets"] += count;
    }
    return count;
}

}  // namespace spindrift::test
