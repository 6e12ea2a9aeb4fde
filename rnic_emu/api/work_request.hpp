// Work requests and their completions, in the shape of verbs.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "common/wire/transport.hpp"

namespace spindrift::rnic {

using wire::Psn;
using wire::Qpn;

/// A memory region's key. One value serves as its lkey and its rkey.
using Key = std::uint32_t;

inline constexpr std::uint64_t max_message_length = std::uint64_t{1} << 31;

/// One element of a scatter or gather list.
struct Sge {
    std::uint64_t address;
    std::uint32_t length;
    Key lkey;
};

enum class Operation : std::uint8_t {
    send,
    write,
    read,
    fetch_add,
    compare_swap,
    // In completions only:
    receive,
    receive_write_immediate,
};

struct SendRequest {
    std::uint64_t id = 0;
    Operation operation = Operation::send;
    /// Copied by the post. An atomic's holds eight bytes, for the value that it found.
    std::span<const Sge> sges;
    std::uint64_t remote_address = 0;
    Key rkey = 0;
    /// For a SEND or a WRITE, in host byte order.
    std::optional<std::uint32_t> immediate;
    std::uint64_t compare = 0;
    std::uint64_t swap_or_add = 0;
    /// An unsignalled request leaves a completion only if it fails.
    bool signalled = true;
    /// It waits for all earlier READs and atomics to complete.
    bool fenced = false;
    bool solicited = false;
    /// For a SEND: `immediate` is the key of a window that the peer is to invalidate.
    bool invalidates = false;
    /// On an XRC QP: the peer's shared receive queue.
    std::uint32_t remote_srq = 0;
};

struct ReceiveRequest {
    std::uint64_t id = 0;
    std::span<const Sge> sges;
};

enum class Status : std::uint8_t {
    success,
    flushed,
    local_length_error,
    local_protection_error,
    bad_response,
    remote_invalid_request,
    remote_access_error,
    remote_operational_error,
    retry_exceeded,
    rnr_retry_exceeded,
    /// For a request that had been queued elsewhere when the post refused it.
    local_operation_error,
};

/// The name that verbs gives the status, such as "IBV_WC_RETRY_EXC_ERR".
std::string_view name(Status status);

/// What usually lies behind it, for an error message.
std::string_view likely_cause(Status status);

/// How a datagram came, and so what its receive begins with.
enum class Network : std::uint8_t { none, ipv6, ipv4 };

struct Completion {
    std::uint64_t id;
    std::uint64_t qp_context;
    Qpn qpn;
    std::uint32_t length;
    std::uint32_t immediate;
    Status status;
    Operation operation;
    bool has_immediate;
    bool solicited;
    /// `immediate` is the key that its sender has invalidated.
    bool has_invalidated;
    /// Of a datagram. For an XRC QP it is the `SrqId` that the receive came from.
    Qpn source_qpn;
    Network network;
    /// Of a receive that succeeded: its last packet's.
    Psn psn;
};

}  // namespace spindrift::rnic
