// Connection management messages: 256-byte MADs that travel in UD SENDs between the QP1s.
#pragma once

#include <optional>
#include <span>

#include "common/wire/frame.hpp"

namespace spindrift::wire {

inline constexpr Qpn management_qpn = 1;
inline constexpr std::uint32_t management_queue_key = 0x80010000;
inline constexpr std::size_t mad_length = 256;

enum class CmKind : std::uint16_t {
    request = 0x10,
    receipt = 0x11,  ///< MRA: the answer will take longer.
    reject = 0x12,
    reply = 0x13,
    ready_to_use = 0x14,
    disconnect_request = 0x15,
    disconnect_reply = 0x16,
    lookup_request = 0x17,  ///< SIDR: which datagram QP serves this service?
    lookup_reply = 0x18,
};

enum class LookupStatus : std::uint8_t { found, unknown_service, rejected, no_resources };

enum class RejectReason : std::uint16_t {
    no_resources = 3,
    timeout = 4,
    invalid_communication_id = 6,
    invalid_service_id = 8,  ///< Nothing listens.
    invalid_transport = 9,
    stale_connection = 10,
    invalid_path_mtu = 26,
    consumer = 28,
};

/// Which message a reject or a receipt answers.
enum class CmAnswered : std::uint8_t { request, reply, other };

/// Timeouts travel as five-bit codes, which stand for 4.096 us times two to their power.
constexpr std::int64_t timeout_nanoseconds(std::uint8_t code) {
    return std::int64_t{4096} << (code & 31);
}

/// The least code that is at least this long. As an ACK timeout, code 0 means none, so only 0 gives it.
constexpr std::uint8_t timeout_code(std::int64_t nanoseconds) {
    std::uint8_t code = nanoseconds > 0 ? 1 : 0;
    while (code < 31 && timeout_nanoseconds(code) < nanoseconds) {
        ++code;
    }
    return code;
}

/// The fields of any CM message. Each kind carries some of them, and the rest stay zero.
struct CmMessage {
    static constexpr std::size_t max_private_data = 224;

    CmKind kind = CmKind::request;
    std::uint64_t transaction_id = 0;
    std::uint32_t local_id = 0;
    std::uint32_t remote_id = 0;

    /// The sender's QP; in a disconnect request, the receiver's.
    Qpn qpn = 0;
    /// The first PSN that the sender expects to receive. That is how Linux reads it.
    Psn starting_psn;
    std::uint64_t ca_guid = 0;
    std::uint8_t responder_resources = 0;
    std::uint8_t initiator_depth = 0;
    std::uint8_t rnr_retry_count = 0;

    // A request only.
    std::uint64_t service_id = 0;
    std::uint8_t transport = 0;  ///< 0 is RC.
    std::uint8_t retry_count = 0;
    std::uint8_t ack_timeout_code = 0;
    std::uint8_t max_cm_retries = 0;
    std::uint32_t path_mtu = 0;  ///< In bytes; 0 if the message holds no valid code.
    IpAddress local_gid{};
    IpAddress remote_gid{};
    std::uint32_t flow_label = 0;
    std::uint8_t traffic_class = 0;
    std::uint8_t hop_limit = 0;

    /// In a request, how long its sender waits for an answer; in a receipt, how much longer to wait.
    std::uint8_t response_timeout_code = 0;
    CmAnswered answered = CmAnswered::request;
    RejectReason reject_reason{};

    std::array<std::byte, max_private_data> private_data{};

    /// Enhanced connection establishment, in a request or a reply: what the sender's QP can do, in the terms
    /// of this vendor.
    std::uint32_t vendor = 0;
    std::uint32_t vendor_options = 0;

    // A lookup's reply only, which also has `qpn` and `service_id`.
    LookupStatus lookup_status = LookupStatus::found;
    std::uint32_t queue_key = 0;

    bool operator==(const CmMessage&) const = default;
};

/// How much of `CmMessage::private_data` a kind of message carries.
std::size_t private_data_length(CmKind kind);

void encode(const CmMessage& message, std::span<std::byte, mad_length> mad);

/// Empty unless `mad` is a CM message of a kind above.
std::optional<CmMessage> decode_cm(std::span<const std::byte> mad);

/// Empty unless the RoCEv2 frame is a UD SEND to QP1 that holds one.
std::optional<CmMessage> decode_cm(const Frame& frame);

/// The service that `rdma_listen` offers on a port of the TCP port space.
constexpr std::uint64_t ip_service_id(std::uint16_t port) {
    return 0x01060000U + port;
}

/// The same in the UDP port space, whose QPs are looked up and not connected.
constexpr std::uint64_t datagram_service_id(std::uint16_t port) {
    return 0x01110000U + port;
}
constexpr bool is_datagram_service(std::uint64_t service_id) {
    return service_id == datagram_service_id(static_cast<std::uint16_t>(service_id));
}
inline constexpr std::uint32_t datagram_service_queue_key = 0x01234567;

/// What begins the private data of a request for an IP service.
struct IpCmHeader {
    std::uint8_t version;
    std::uint8_t ip_version;  ///< In the upper four bits.
    Be16 source_port;
    IpAddress source;  ///< IPv4 stands in the last four bytes, behind zeros.
    IpAddress destination;

    static IpCmHeader make(const IpAddress& source, std::uint16_t source_port, const IpAddress& destination);
};
static_assert(sizeof(IpCmHeader) == 36);

}  // namespace spindrift::wire
