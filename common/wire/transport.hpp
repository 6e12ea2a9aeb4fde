// The InfiniBand base transport header and its extension headers, as RoCEv2 carries them.
#pragma once

#include "common/wire/endian.hpp"
#include "common/wire/opcode.hpp"
#include "common/wire/psn.hpp"

namespace spindrift::wire {

/// A 24-bit queue pair number.
using Qpn = std::uint32_t;

inline constexpr Qpn multicast_qpn = 0xffffff;

inline constexpr Be16 roce_port{4791};
inline constexpr std::uint32_t icrc_length = 4;
inline constexpr std::uint8_t cnp_dscp = 48;

/// The bytes that bring a payload to a multiple of four.
constexpr std::uint32_t padding_for(std::uint32_t payload_length) {
    return -payload_length & 3;
}

struct Bth {
    static constexpr Be16 default_partition{0xffff};
    static constexpr std::uint8_t solicited_flag = 0x80;
    /// MigReq. Hardware sets it on a QP that has no alternate path.
    static constexpr std::uint8_t migrated_flag = 0x40;
    static constexpr std::uint32_t becn_flag = 1U << 30;
    static constexpr std::uint32_t ack_request_flag = 1U << 31;

    Opcode opcode;
    std::uint8_t flags;
    Be16 partition_key;
    Be32 congestion_and_qpn;
    Be32 ack_request_and_psn;

    static constexpr Bth make(Opcode opcode, Qpn destination, Psn psn, std::uint32_t padding = 0,
                              bool ack_request = false, bool solicited = false) {
        return {opcode,
                static_cast<std::uint8_t>((solicited ? solicited_flag : 0) | migrated_flag | padding << 4),
                default_partition, Be32{destination},
                Be32{(ack_request ? ack_request_flag : 0) | psn.value()}};
    }
    static constexpr Bth make_cnp(Qpn destination) {
        return {Opcode::cnp, 0, default_partition, Be32{becn_flag | destination}, Be32{0}};
    }

    constexpr bool solicited() const { return (flags & solicited_flag) != 0; }
    constexpr std::uint32_t padding() const { return flags >> 4 & 3U; }
    constexpr std::uint32_t version() const { return flags & 0xfU; }
    constexpr Qpn destination_qpn() const { return congestion_and_qpn.get() & 0xffffff; }
    constexpr bool ack_request() const { return (ack_request_and_psn.get() & ack_request_flag) != 0; }
    constexpr Psn psn() const { return Psn{ack_request_and_psn.get()}; }
    void set_psn(Psn psn) { ack_request_and_psn.set((ack_request_and_psn.get() & ~Psn::mask) | psn.value()); }

    /// Full and limited members of the default partition both match.
    constexpr bool in_default_partition() const { return (partition_key.get() & 0x7fff) == 0x7fff; }
};
static_assert(sizeof(Bth) == 12);

struct Reth {
    Be64 address;
    Be32 rkey;
    Be32 length;
};
static_assert(sizeof(Reth) == 16);

struct AtomicEth {
    Be64 address;
    Be32 rkey;
    Be64 swap_or_add;
    Be64 compare;
};
static_assert(sizeof(AtomicEth) == 28);

/// An AETH's first byte. An ACK is any value whose top three bits are 0; an RNR NAK holds a timer code.
enum class Syndrome : std::uint8_t {
    ack = 0x1f,  ///< With the credit count that means "no credits are kept".
    rnr_nak = 0x20,
    sequence_error = 0x60,
    invalid_request = 0x61,
    remote_access_error = 0x62,
    remote_operational_error = 0x63,
};

constexpr bool is_ack(Syndrome syndrome) {
    return static_cast<std::uint8_t>(syndrome) >> 5 == 0;
}
constexpr bool is_rnr_nak(Syndrome syndrome) {
    return static_cast<std::uint8_t>(syndrome) >> 5 == 1;
}
constexpr bool is_known(Syndrome syndrome) {
    return is_ack(syndrome) || is_rnr_nak(syndrome) ||
           (syndrome >= Syndrome::sequence_error && syndrome <= Syndrome::remote_operational_error);
}
constexpr Syndrome rnr_nak(std::uint8_t timer_code) {
    return static_cast<Syndrome>(static_cast<std::uint8_t>(Syndrome::rnr_nak) | timer_code);
}

/// The wait that an RNR timer code stands for: 10 us for code 1, rising to 491.52 ms, and 655.36 ms for 0.
constexpr std::uint32_t rnr_wait_microseconds(std::uint8_t timer_code) {
    const std::uint32_t code = (timer_code & 31U) == 0 ? 32 : timer_code & 31U;
    return code == 1 ? 10 : (code % 2 == 0 ? 20U : 30U) << (code / 2 - 1);
}

struct Aeth {
    Be32 syndrome_and_msn;

    static constexpr Aeth make(Syndrome syndrome, std::uint32_t msn) {
        return {Be32{std::uint32_t{static_cast<std::uint8_t>(syndrome)} << 24 | (msn & 0xffffff)}};
    }
    constexpr Syndrome syndrome() const { return static_cast<Syndrome>(syndrome_and_msn.get() >> 24); }
    constexpr std::uint32_t msn() const { return syndrome_and_msn.get() & 0xffffff; }
};

struct AtomicAckEth {
    Aeth aeth;
    Be64 original;
};

struct Deth {
    Be32 queue_key;
    Be32 source_qpn;
};

}  // namespace spindrift::wire
