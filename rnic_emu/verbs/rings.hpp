// The queues that a program shares with its RNIC. Each side keeps its own count, and only publishes it here.
#pragma once

#include <array>
#include <atomic>
#include <bit>

#include "rnic_emu/api/resources.hpp"

namespace spindrift::rnic::verbs {

/// For each opened device.
namespace caps {
inline constexpr std::uint32_t queue_pairs = 16384;
inline constexpr std::uint32_t shared_receive_queues = 4096;
inline constexpr std::uint32_t completion_queues = 16384;
inline constexpr std::uint32_t completions = (1U << 22) - 1;
inline constexpr std::uint32_t protection_domains = 4096;
inline constexpr std::uint32_t memory_regions = 1U << 17;
inline constexpr std::uint32_t memory_windows = 1U << 16;
inline constexpr std::uint32_t channels = 256;
inline constexpr std::uint32_t cm_ids = 32768;
inline constexpr std::uint32_t inline_bytes = 1024;
inline constexpr std::uint32_t gids = 16;
inline constexpr std::uint64_t ring_bytes = std::uint64_t{2} << 30;
}  // namespace caps

/// As `Path`, with no value that a program could make invalid. An unspecified source is the RNIC's choice.
struct PathFields {
    wire::IpAddress destination;
    wire::IpAddress source;
    std::uint32_t flow_label;
    std::uint8_t traffic_class;
    std::uint8_t hop_limit;
};

namespace flag {
inline constexpr std::uint8_t signalled = 1;
inline constexpr std::uint8_t fenced = 2;
inline constexpr std::uint8_t solicited = 4;
inline constexpr std::uint8_t has_immediate = 8;
inline constexpr std::uint8_t is_inline = 16;
/// A SEND's `immediate` is a key for the peer to invalidate.
inline constexpr std::uint8_t invalidates = 32;
// These send nothing, and act on the window of `key`.
inline constexpr std::uint8_t binds = 64;
inline constexpr std::uint8_t unbinds = 128;
}  // namespace flag

/// Its SGEs, or its inline bytes, follow it.
struct SendSlot {
    struct Remote {
        std::uint64_t address;
        std::uint64_t compare;
        std::uint64_t swap_or_add;
    };

    struct Window {
        std::uint64_t address;
        std::uint64_t length;
        Key region;
        /// Only its low byte counts.
        Key next_key;
        Access access;
        std::uint8_t is_zero_based;
    };

    std::uint64_t id;
    std::uint32_t key;  ///< The rkey or the Q_Key.
    std::uint32_t immediate;
    /// Or the number of an XRC peer's SRQ.
    Qpn datagram_qpn;
    std::uint16_t count;
    Operation operation;
    std::uint8_t flags;
    union {
        Remote remote;
        PathFields datagram_path;
        Window window;
    };
};
static_assert(sizeof(SendSlot) == 64);

/// Its SGEs follow it.
struct ReceiveSlot {
    std::uint64_t id;
    std::uint64_t count;
};

/// Where a completion's data is, if not every process that can poll it has that data.
struct Placement {
    /// Of the process in whose private memory it is, or 0.
    std::int32_t pid;
    /// `Doorbells::forks()` by then: a later child has a copy.
    std::uint32_t forks;
};

struct CompletionSlot {
    std::uint64_t id;
    Qpn qpn;
    std::uint32_t length;
    std::uint32_t immediate;
    Qpn source_qpn;
    Status status;
    Operation operation;
    Network network;
    std::uint8_t flags;
    /// Polling it frees that ring's slots up to this count, of which the low bits are enough.
    std::uint16_t work_ring;
    std::uint16_t retired;
    Placement placement;
    std::int64_t time_ns;
};
static_assert(sizeof(CompletionSlot) == 48 && limits::work_requests <= UINT16_MAX);

/// The number of one of a QP's two rings, among those of its device.
constexpr std::uint16_t work_ring_of(std::uint32_t qp_handle, bool is_for_receives) {
    return static_cast<std::uint16_t>(qp_handle * 2 + (is_for_receives ? 1 : 0));
}

enum class Arming : std::uint32_t { off, solicited, any };

struct RingHeader {
    alignas(64) std::atomic<std::uint32_t> produced;
    /// A work request counts once it has completed, since inline data is sent from its slot.
    alignas(64) std::atomic<std::uint32_t> consumed;
    // Of a completion queue:
    alignas(64) std::atomic<Arming> arming;
    std::atomic<std::uint32_t> is_overrun;
};

struct RingShape {
    std::uint32_t capacity = 0;
    std::uint32_t slot_size = 0;

    static constexpr RingShape of_sends(std::uint32_t capacity, std::uint32_t sges,
                                        std::uint32_t inline_bytes) {
        const std::size_t body = std::max<std::size_t>(sges * sizeof(Sge), inline_bytes);
        return {capacity, static_cast<std::uint32_t>(sizeof(SendSlot) + (body + 63) / 64 * 64)};
    }
    static constexpr RingShape of_receives(std::uint32_t capacity, std::uint32_t sges) {
        return {capacity, static_cast<std::uint32_t>(sizeof(ReceiveSlot) + sges * sizeof(Sge))};
    }
    static constexpr RingShape of_completions(std::uint32_t capacity) {
        return {capacity, sizeof(CompletionSlot)};
    }

    constexpr std::size_t bytes() const {
        return sizeof(RingHeader) + (std::size_t{std::bit_ceil(capacity)} * slot_size + 63) / 64 * 64;
    }
};

/// A view. No index leads out of it.
class Ring {
public:
    Ring() = default;
    Ring(std::byte* memory, RingShape shape)
        : memory_(memory), shape_(shape), mask_(std::bit_ceil(shape.capacity) - 1) {}

    RingHeader& header() const { return *reinterpret_cast<RingHeader*>(memory_); }
    std::uint32_t capacity() const { return shape_.capacity; }

    std::size_t offset_of(std::uint32_t index) const {
        return sizeof(RingHeader) + std::size_t{index & mask_} * shape_.slot_size;
    }
    template <typename Slot>
    Slot& at(std::uint32_t index) const {
        return *reinterpret_cast<Slot*>(memory_ + offset_of(index));
    }

private:
    std::byte* memory_ = nullptr;
    RingShape shape_;
    std::uint32_t mask_ = 0;
};

/// Says which queues have new requests, so that the RNIC looks at one word while none has. A QP's bell is
/// its handle, and the SRQs' come behind.
class Doorbells {
public:
    void ring(std::uint32_t bell) {
        words_[bell / 64].fetch_or(std::uint64_t{1} << bell % 64);
        summary_.fetch_or(std::uint64_t{1} << bell / 64 / words_per_group);
    }

    bool have_rung() const { return summary_.load(std::memory_order_relaxed) != 0; }

    template <typename Visit>
    void answer(Visit visit) {
        if (!have_rung()) {
            return;
        }
        for (std::uint64_t groups = summary_.exchange(0); groups != 0; groups &= groups - 1) {
            const auto first = static_cast<std::uint32_t>(std::countr_zero(groups)) * words_per_group;
            for (std::uint32_t word = first; word < first + words_per_group; ++word) {
                for (std::uint64_t bells = words_[word].load() != 0 ? words_[word].exchange(0) : 0;
                     bells != 0; bells &= bells - 1) {
                    visit(word * 64 + static_cast<std::uint32_t>(std::countr_zero(bells)));
                }
            }
        }
    }

    /// Of all processes that have the device. Each counts its own just before it forks.
    std::atomic<std::uint32_t>& forks() { return forks_; }

private:
    static constexpr std::uint32_t words_per_group =
        (caps::queue_pairs + caps::shared_receive_queues) / 64 / 64;

    std::atomic<std::uint64_t> summary_;
    std::atomic<std::uint32_t> forks_;
    std::array<std::atomic<std::uint64_t>, std::size_t{64} * words_per_group> words_;
};

}  // namespace spindrift::rnic::verbs
