// BTH opcodes, and one table of what each carries.
#pragma once

#include <array>
#include <cstdint>

namespace spindrift::wire {

enum class Opcode : std::uint8_t {
    send_first = 0x00,
    send_middle = 0x01,
    send_last = 0x02,
    send_last_immediate = 0x03,
    send_only = 0x04,
    send_only_immediate = 0x05,
    write_first = 0x06,
    write_middle = 0x07,
    write_last = 0x08,
    write_last_immediate = 0x09,
    write_only = 0x0a,
    write_only_immediate = 0x0b,
    read_request = 0x0c,
    read_response_first = 0x0d,
    read_response_middle = 0x0e,
    read_response_last = 0x0f,
    read_response_only = 0x10,
    acknowledge = 0x11,
    atomic_acknowledge = 0x12,
    compare_swap = 0x13,
    fetch_add = 0x14,
    send_last_invalidate = 0x16,
    send_only_invalidate = 0x17,
    ud_send_only = 0x64,
    ud_send_only_immediate = 0x65,
    cnp = 0x81,
    // Our own, in the range that is left to manufacturers. See receipt.hpp.
    receipt = 0xc0,
    trimmed = 0xc1,
};

/// Whether the opcode belongs to the reliable-connection service, known to us or not.
constexpr bool is_rc(Opcode opcode) {
    return static_cast<std::uint8_t>(opcode) < 0x20;
}

/// The top three bits of an opcode. Those of UC and XRC are RC's with other such bits.
enum class OpcodeFamily : std::uint8_t { rc = 0, uc = 0x20, xrc = 0xa0 };

constexpr OpcodeFamily family_of(Opcode opcode) {
    return static_cast<OpcodeFamily>(static_cast<std::uint8_t>(opcode) & 0xe0);
}

constexpr Opcode in_family(OpcodeFamily family, Opcode opcode) {
    return static_cast<Opcode>(static_cast<std::uint8_t>(family) |
                               (static_cast<std::uint8_t>(opcode) & 0x1f));
}

/// An XRC request has the number of a shared receive queue before its other extension headers.
inline constexpr std::uint8_t xrc_header_length = 4;

enum class PacketKind : std::uint8_t {
    unknown,
    send,
    write,
    read_request,
    atomic,
    read_response,
    acknowledge,
    atomic_acknowledge,
    datagram,
    cnp,
    receipt,
    trimmed,
    /// Of UC or XRC. A switch only forwards them.
    like_rc,
};

struct OpcodeTraits {
    PacketKind kind = PacketKind::unknown;
    std::uint8_t extension_length = 0;  ///< The bytes between the BTH and the payload.
    bool first : 1 = false;             ///< It begins a message.
    bool last : 1 = false;              ///< It ends a message.
    bool immediate : 1 = false;         ///< Its last extension header is immediate data.
    bool aeth : 1 = false;              ///< Its first extension header is an AETH.
    bool invalidates : 1 = false;       ///< Its last extension header is a key to invalidate.
    std::uint8_t unused = 0;            ///< Makes an entry one word.

    /// It goes from an RC responder to its requester.
    constexpr bool is_response() const {
        return kind >= PacketKind::read_response && kind <= PacketKind::atomic_acknowledge;
    }
};

inline constexpr std::array<OpcodeTraits, 256> opcode_table = [] {
    std::array<OpcodeTraits, 256> table{};
    const auto row = [&](Opcode opcode) -> OpcodeTraits& { return table[static_cast<std::uint8_t>(opcode)]; };
    using K = PacketKind;
    using enum Opcode;
    // clang-format off
    //                              kind               extension  first  last   immediate aeth
    row(send_first)             = {K::send,                0,     true,  false};
    row(send_middle)            = {K::send,                0,     false, false};
    row(send_last)              = {K::send,                0,     false, true};
    row(send_last_immediate)    = {K::send,                4,     false, true,  true};
    row(send_only)              = {K::send,                0,     true,  true};
    row(send_only_immediate)    = {K::send,                4,     true,  true,  true};
    row(write_first)            = {K::write,              16,     true,  false};
    row(write_middle)           = {K::write,               0,     false, false};
    row(write_last)             = {K::write,               0,     false, true};
    row(write_last_immediate)   = {K::write,               4,     false, true,  true};
    row(write_only)             = {K::write,              16,     true,  true};
    row(write_only_immediate)   = {K::write,              20,     true,  true,  true};
    row(read_request)           = {K::read_request,       16,     true,  true};
    row(read_response_first)    = {K::read_response,       4,     true,  false, false,    true};
    row(read_response_middle)   = {K::read_response,       0,     false, false};
    row(read_response_last)     = {K::read_response,       4,     false, true,  false,    true};
    row(read_response_only)     = {K::read_response,       4,     true,  true,  false,    true};
    row(acknowledge)            = {K::acknowledge,         4,     true,  true,  false,    true};
    row(atomic_acknowledge)     = {K::atomic_acknowledge, 12,     true,  true,  false,    true};
    row(compare_swap)           = {K::atomic,             28,     true,  true};
    row(fetch_add)              = {K::atomic,             28,     true,  true};
    row(send_last_invalidate)   = {K::send,                4,     false, true,  false,    false, true};
    row(send_only_invalidate)   = {K::send,                4,     true,  true,  false,    false, true};
    row(ud_send_only)           = {K::datagram,            8,     true,  true};
    row(ud_send_only_immediate) = {K::datagram,           12,     true,  true,  true};
    row(cnp)                    = {K::cnp,                16,     true,  true};
    row(receipt)                = {K::receipt,             8,     true,  true};
    row(trimmed)                = {K::trimmed,             8,     true,  true};
    // clang-format on
    for (auto code = static_cast<Opcode>(0); is_rc(code);
         code = static_cast<Opcode>(static_cast<int>(code) + 1)) {
        const OpcodeTraits rc = row(code);
        if (code < read_request) {
            row(in_family(OpcodeFamily::uc, code)) = {K::like_rc, rc.extension_length};
        }
        if (rc.kind != K::unknown) {
            row(in_family(OpcodeFamily::xrc, code)) = {
                K::like_rc,
                static_cast<std::uint8_t>(rc.extension_length + (rc.is_response() ? 0 : xrc_header_length))};
        }
    }
    return table;
}();

constexpr OpcodeTraits traits(Opcode opcode) {
    return opcode_table[static_cast<std::uint8_t>(opcode)];
}

/// The opcode of one packet of a message, given that of its FIRST: `send_first` or `write_first`.
constexpr Opcode segment_opcode(Opcode first_opcode, bool first, bool last, bool immediate) {
    const int step = last ? (first ? 4 : 2) + (immediate ? 1 : 0) : (first ? 0 : 1);
    return static_cast<Opcode>(static_cast<int>(first_opcode) + step);
}

constexpr Opcode read_response_opcode(bool first, bool last) {
    if (last) {
        return first ? Opcode::read_response_only : Opcode::read_response_last;
    }
    return first ? Opcode::read_response_first : Opcode::read_response_middle;
}

}  // namespace spindrift::wire
