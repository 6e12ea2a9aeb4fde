// A NIC with the habits that DPDK's drivers have, on a cable in shared memory. tests/harness/nics.py sets it
// up, and changes the cable while it runs.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include <rte_ethdev.h>

namespace spindrift::test {

struct Cable {
    static constexpr std::uint32_t queues = 4;
    static constexpr std::uint32_t slots = 1024;

    struct Slot {
        std::uint32_t length;
        std::array<std::uint8_t, 9212> bytes;
    };

    struct RxRing {
        std::atomic<std::uint32_t> written;
        std::atomic<std::uint32_t> read;
        std::array<Slot, slots> frames;
    };

    /// What a NIC has been programmed with, since its peer acts for it.
    struct End {
        std::atomic<std::uint32_t> queue_count;
        std::atomic<std::uint32_t> mtu;
        std::atomic<std::uint32_t> forwards_mac_control;
        std::atomic<std::uint32_t> has_pfc;
        std::atomic<std::uint32_t> keeps_roce;
        std::atomic<std::uint32_t> discards;
        std::array<RxRing, queues> rings;
    };

    /// 0 while it is unplugged.
    std::atomic<std::uint32_t> megabits;
    std::atomic<std::uint32_t> mtu;
    std::array<End, 2> ends;
};

class NicModel {
public:
    /// Null for a port that `NIC_DOUBLE_NAME` does not describe, where NAME is its device's.
    static NicModel* of(std::uint16_t port);

    /// "CABLE END DRIVER HABIT..."
    explicit NicModel(const std::string& description);

    bool has(std::string_view habit) const;
    Cable::End& own() const { return cable->ends.at(end_); }

    int start(std::uint16_t port);
    void stop();

    std::string driver;
    Cable* cable = nullptr;
    rte_eth_conf conf{};
    std::uint16_t queue_count = 1;
    std::uint16_t rx_descriptors = 0;
    std::uint16_t tx_descriptors = 0;
    rte_mempool* pool = nullptr;
    /// What tests read, as xstats.
    std::map<std::string, std::uint64_t> notes;
    std::mutex mutex;

private:
    using Clock = std::chrono::steady_clock;

    struct Queue {
        NicModel* nic;
        std::uint16_t index;
    };

    static std::uint16_t transmit(void* queue, rte_mbuf** frames, std::uint16_t count);
    static std::uint16_t receive(void* queue, rte_mbuf** frames, std::uint16_t most);
    /// Sends what the wire has had time for.
    void drain();
    /// False if the peer's own PFC holds it back.
    bool deliver(const rte_mbuf& frame) const;

    std::size_t end_ = 0;
    std::vector<std::string> habits_;
    std::array<Queue, Cable::queues> queues_{};
    std::array<void*, Cable::queues> queue_pointers_{};
    std::vector<rte_mbuf*> rx_buffers_;
    std::deque<rte_mbuf*> tx_ring_;
    std::uint64_t tx_ring_bytes_ = 0;
    Clock::time_point wire_free_at_;
};

}  // namespace spindrift::test
