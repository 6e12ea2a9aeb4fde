// Receipts and trimmed packets. They are Spindrift's own, and carry over RoCEv2 the feedback that
// newer transports need. docs/reference/wire-formats.md has the formats.
#pragma once

#include "common/wire/frame.hpp"

namespace spindrift::wire {

/// Among the reserved bits before a BTH's PSN.
namespace bth_bit {
inline constexpr std::uint32_t wants_receipt = 1U << 26;
/// A `Telemetry` lies between the extension headers and the payload.
inline constexpr std::uint32_t has_telemetry = 1U << 27;
inline constexpr std::uint32_t may_trim = 1U << 28;
inline constexpr std::uint32_t is_resend = 1U << 29;
}  // namespace bth_bit

constexpr bool has_bit(const Bth& bth, std::uint32_t bit) {
    return (bth.ack_request_and_psn.raw() & Be32{bit}.raw()) != 0;
}

inline void set_bits(Bth& bth, std::uint32_t bits) {
    bth.ack_request_and_psn.set(bth.ack_request_and_psn.get() | bits);
}

/// In the options that CM announces, beside the recovery scheme's code.
inline constexpr std::uint32_t receipts_option = 1U << 31;

/// Follows the BTH of a receipt and of a trimmed packet. The PSN is that of the packet that it stands for.
struct ReceiptEth {
    enum Flag : std::uint8_t {
        response = 1,  ///< The packet was a READ response or an atomic's result.
        resend = 2,
        marked = 4,
        trimmed = 8,
        at_last_hop = 16,  ///< It was trimmed there, so no other path would have saved it.
    };

    std::uint8_t flags = 0;
    /// As the packet arrived.
    std::uint8_t hop_limit = 0;
    Be16 reserved{0};
    /// All packets of its direction before this PSN have arrived.
    Be32 complete_before{0};

    static constexpr ReceiptEth of(const Bth& bth) {
        return {static_cast<std::uint8_t>((traits(bth.opcode).is_response() ? response : 0) |
                                          (has_bit(bth, bth_bit::is_resend) ? resend : 0))};
    }
    constexpr bool has(Flag flag) const { return (flags & flag) != 0; }
};
static_assert(sizeof(ReceiptEth) == traits(Opcode::receipt).extension_length);

}  // namespace spindrift::wire
