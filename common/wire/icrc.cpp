#include "common/wire/icrc.hpp"

#include <initializer_list>

#include "common/wire/icrc_fours.hpp"

namespace spindrift::wire {
namespace {

/// The eight bytes of ones stand where InfiniBand has its local route header. Masking the end of the
/// Ethernet header supplies them, so the frame is summed in place.
constexpr std::size_t lead = 8;

constexpr std::size_t longest_ipv4_header = 60;
using Mask = std::array<std::byte, lead + longest_ipv4_header + sizeof(UdpHeader) + sizeof(Bth)>;

constexpr Mask make_mask(Network network, std::size_t ip_header_length) {
    Mask mask{};
    const auto set = [&](std::size_t base, std::initializer_list<std::size_t> offsets) {
        for (const std::size_t offset : offsets) {
            mask[base + offset] = std::byte{0xff};
        }
    };
    set(0, {0, 1, 2, 3, 4, 5, 6, 7});
    if (network == Network::ipv4) {
        set(lead, {1, 8, 10, 11});  // TOS, TTL, checksum
    } else {
        mask[lead] = std::byte{0x0f};
        set(lead, {1, 2, 3, 7});  // traffic class, flow label, hop limit
    }
    set(lead + ip_header_length, {6, 7, 12});  // UDP checksum; FECN, BECN and reserved bits
    return mask;
}

alignas(64) constexpr Mask ipv4_mask = make_mask(Network::ipv4, sizeof(Ipv4Header));
alignas(64) constexpr Mask ipv6_mask = make_mask(Network::ipv6, sizeof(Ipv6Header));

[[gnu::cold, gnu::noinline]] CrcState icrc_with_ip_options(const Frame& frame, std::uint32_t end) {
    const std::byte* start = frame.data + frame.network_offset - lead;
    const std::size_t head_length = lead + frame.extension_offset() - frame.network_offset;
    Mask head = make_mask(Network::ipv4, frame.transport_offset - frame.network_offset);
    for (std::size_t i = 0; i < head_length; ++i) {
        head[i] |= start[i];
    }
    const CrcState state = crc32.update(crc_start, head.data(), head_length);
    return crc32.update(state, start + head_length, end - frame.extension_offset());
}

/// Null if it has IPv4 options.
const std::byte* mask_for(const Frame& frame) {
    // No IPv6 header is this short.
    if (frame.transport_offset == frame.network_offset + sizeof(Ipv4Header)) [[likely]] {
        return ipv4_mask.data();
    }
    return frame.is_ipv4() ? nullptr : ipv6_mask.data();
}

}  // namespace

CrcState icrc_up_to(const Frame& frame, std::uint32_t end) {
    const std::size_t start = frame.network_offset - lead;
    const std::byte* mask = mask_for(frame);
    return mask != nullptr ? crc32.masked(mask, frame.data + start, end - start)
                           : icrc_with_ip_options(frame, end);
}

std::size_t icrcs_by_fours(const Frame& model, std::uint32_t end, std::span<const std::byte* const> frames,
                           CrcState* crcs) {
    // A long frame's end goes by itself, in whole strides of the widest loop.
    constexpr std::size_t stride = 256;
    const std::size_t start = model.network_offset - lead;
    const std::size_t rest =
        end - start > Crc32::short_length ? (end - model.extension_offset()) / stride * stride : 0;
    const std::byte* mask = mask_for(model);
    const std::size_t count =
        mask != nullptr ? masked_by_fours(mask, frames, start, end - rest - start, crcs) : 0;
    for (std::size_t index = 0; rest > 0 && index < count; ++index) {
        crcs[index] = crc32.update(crcs[index], frames[index] + end - rest, rest);
    }
    return count;
}

}  // namespace spindrift::wire
