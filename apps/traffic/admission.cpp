#include "apps/traffic/admission.hpp"

#include <bit>

#include <fmt/core.h>

#include "apps/traffic/messages.hpp"

namespace spindrift::apps::workload {

std::uint64_t Admission::memory_of_qp(std::uint32_t sends, std::uint32_t receives, std::uint32_t reads) {
    // The QP, its connection, its region, and their places in tables.
    constexpr std::uint64_t fixed = 1920;
    const auto ring = [](std::uint32_t count, std::uint64_t entry) {
        return count > 0 ? std::bit_ceil(count) * entry : 0;
    };
    return fixed + ring(sends, sizeof(SendEntry) + sizeof(Sge)) +
           ring(receives, sizeof(ReceiveEntry) + sizeof(Sge)) + ring(reads, sizeof(Response));
}

Admission::Lease Admission::admit(const CmEvent& request, std::uint64_t bytes) {
    const bool is_served = serves(request.peer);
    if (!is_served || result_.memory_bytes + bytes > device_.settings().serve_memory.count) {
        refuse(request, is_served ? Denial::Cause::no_memory : Denial::Cause::not_served);
        return {};
    }
    result_.memory_bytes += bytes;
    return {&result_, {bytes}};
}

bool Admission::serves(const wire::IpAddress& peer) const {
    return std::ranges::any_of(device_.settings().serve,
                               [&](const wire::IpPrefix& prefix) { return prefix.contains(peer); });
}

void Admission::refuse(const CmEvent& request, Denial::Cause cause) {
    // Only the first, so that strangers cannot crowd out the errors of those who are served.
    if (result_.refused_flows++ == 0) {
        add_error(result_.errors, fmt::format("refused {}: {}", to_string(request.peer), explain(cause)));
    }
    device_.cm().reject(request.id, as_private_data(Denial{.cause = cause}));
}

void Admission::count_vanished(const wire::IpAddress& peer) {
    ++result_.failed_flows;
    add_error(result_.errors,
              fmt::format("{} has not answered for {} s", to_string(peer), most_silent_seconds));
}

}  // namespace spindrift::apps::workload
