// What the two ends of a workload's QP tell each other. It all travels as CM private data, so that the QP
// itself carries nothing but the workload's messages.
#pragma once

#include "apps/traffic/shares.hpp"
#include "common/wire/cm.hpp"
#include "rnic_emu/api/work_request.hpp"

namespace spindrift::apps::workload {

/// perftest listens on 18515, and the next port is ours.
inline constexpr std::uint64_t service_id = wire::ip_service_id(18516);

/// Begins each of the structs below. Its last byte is the protocol's version.
inline constexpr wire::Be32 signature{0x53504401};

/// In the request.
struct Offer {
    wire::IpCmHeader ip;
    wire::Be32 signed_as = signature;
    Operation operation;
    std::uint8_t verify;
    wire::Be32 message_size;
    wire::Be32 depth;
    wire::Be64 pattern_seed;
    /// This and `sender` are those of `FlowSettings`.
    wire::Be32 box;
    ShareOffer share;
    wire::Be32 sender;
};

/// In the reply: where the messages go to, or come from.
struct Grant {
    wire::Be32 signed_as = signature;
    wire::Be32 rkey;
    wire::Be64 address;
};

/// In a reject that a setting of the server's has caused.
struct Denial {
    enum class Cause : std::uint8_t { not_served, no_memory };

    wire::Be32 signed_as = signature;
    Cause cause;
};

/// In the disconnect request: what the sender completed.
struct Tally {
    wire::Be32 signed_as = signature;
    wire::Be64 bytes;
};

/// In the disconnect reply: how many of those bytes were wrong or missing.
struct Verdict {
    wire::Be32 signed_as = signature;
    wire::Be64 corrupt_bytes;
};

template <typename Body>
std::span<const std::byte> as_private_data(const Body& body) {
    return std::as_bytes(std::span{&body, 1});
}

/// Empty if the peer is not a Spindrift workload of this version.
template <wire::Header Body>
std::optional<Body> read_private_data(const wire::CmMessage& message) {
    const Body& body = wire::view_as<Body>(message.private_data.data());
    return body.signed_as == signature ? std::optional{body} : std::nullopt;
}

}  // namespace spindrift::apps::workload
