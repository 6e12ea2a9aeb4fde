// A handle on one frame. It is an rte_mbuf under both clocks, so the live path converts nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <rte_mbuf_core.h>

#include "common/wire/frame.hpp"

namespace spindrift {

/// Copying the handle does not copy the frame. Whoever holds a packet passes it on, or releases it to a
/// `PacketPool`. A driver hands engines packets of one segment only, and gets chains only where it asks for
/// them.
class Packet {
public:
    Packet() = default;
    explicit Packet(rte_mbuf* mbuf) : mbuf_(mbuf) {}

    explicit operator bool() const { return mbuf_ != nullptr; }
    rte_mbuf* mbuf() const { return mbuf_; }

    std::byte* data() const { return static_cast<std::byte*>(mbuf_->buf_addr) + mbuf_->data_off; }

    /// The frame's length on the wire, without the FCS.
    std::uint32_t length() const { return mbuf_->pkt_len; }

    /// The bytes that are really there: all of them, or the headers if the payload is elided.
    std::span<std::byte> stored() const { return {data(), mbuf_->data_len}; }

    /// An elided packet has real headers and its wire length. Its ICRC counts as offloaded.
    bool is_elided() const { return mbuf_->data_len < mbuf_->pkt_len; }

    /// See `PacketPool::share`. Its headers are in its first segment, which is all that `stored` gives.
    bool is_chain() const { return mbuf_->nb_segs > 1; }
    Packet last_segment() const { return Packet{mbuf_->next->next}; }

    void set_length(std::uint32_t length) const { set_elided_length(length, length); }
    void set_elided_length(std::uint32_t stored_length, std::uint32_t wire_length) const {
        mbuf_->data_len = static_cast<std::uint16_t>(stored_length);
        mbuf_->pkt_len = wire_length;
    }

    std::uint32_t headroom() const { return mbuf_->data_off; }

    /// Grows the frame at its front by at most `headroom()`, or shrinks it there if `bytes` is negative.
    std::byte* move_front(std::int32_t bytes) const {
        mbuf_->data_off = static_cast<std::uint16_t>(mbuf_->data_off - bytes);
        set_elided_length(mbuf_->data_len + bytes, mbuf_->pkt_len + bytes);
        return data();
    }

    [[gnu::always_inline]] wire::ParseError parse(wire::Frame& frame) const {
        return wire::parse_frame(data(), length(), frame);
    }

    /// Eight bytes in the mbuf's first cache line for the packet's current holder.
    template <typename T>
    T note() const {
        static_assert(sizeof(T) <= sizeof mbuf_->hash);
        return wire::load<T>(&mbuf_->hash);
    }
    template <typename T>
    void set_note(const T& note) const {
        static_assert(sizeof(T) <= sizeof mbuf_->hash);
        wire::store(&mbuf_->hash, note);
    }

private:
    // Left uninitialised by default, so that a burst array costs nothing. `Packet{}` is null.
    rte_mbuf* mbuf_;
};

static_assert(sizeof(Packet) == sizeof(rte_mbuf*) && std::is_trivial_v<Packet>);

/// A burst as DPDK's calls take it.
inline rte_mbuf** as_mbufs(std::span<Packet> packets) {
    return reinterpret_cast<rte_mbuf**>(packets.data());
}

/// The most packets that a driver gives to, or asks of, an engine in one call.
inline constexpr std::size_t max_burst = 64;

}  // namespace spindrift
