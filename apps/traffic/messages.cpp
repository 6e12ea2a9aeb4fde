#include "apps/traffic/messages.hpp"

#include <fmt/core.h>

namespace spindrift::apps::workload {

std::string explain_failure(const Device& device, Qpn qpn, const wire::IpAddress& peer) {
    const std::optional<QpFailure> failure = device.query_qp(qpn)->failure;
    if (!failure) {
        return fmt::format("QP {:#x}: {} disconnected before the transfer ended", qpn, to_string(peer));
    }
    return fmt::format("QP {:#x} to {} failed at PSN {:#x} with {}: {}", qpn, to_string(peer),
                       failure->psn.value(), name(failure->status), likely_cause(failure->status));
}

std::string explain_connect_error(const wire::IpAddress& peer, std::errc error) {
    return "cannot connect to " + to_string(peer) + ": " + std::make_error_code(error).message();
}

std::string_view explain(Denial::Cause cause) {
    return cause == Denial::Cause::not_served ? "the sender is not in the receiver's rnic.serve"
                                              : "the receiver's rnic.serve_memory is used up";
}

std::string explain_rejection(const CmEvent& event, std::uint32_t path_mtu) {
    const wire::RejectReason reason = event.message.reject_reason;
    std::string cause = "it is stopping, has no room, or runs another version";
    if (reason == wire::RejectReason::invalid_service_id) {
        cause = "no spindrift-rnic serves workloads there";
    } else if (reason == wire::RejectReason::invalid_path_mtu) {
        cause = fmt::format("its port's MTU is too small for rnic.path_mtu = {}", path_mtu);
    } else if (const auto denial = read_private_data<Denial>(event.message)) {
        cause = explain(denial->cause);
    }
    return fmt::format("{} rejected the connection (CM reason {}): {}", to_string(event.peer),
                       static_cast<int>(reason), cause);
}

std::string explain_silence(const wire::IpAddress& peer, Duration patience) {
    return fmt::format(
        "no answer from {} within {:g} s (rnic.connect_timeout): it is not running, or cannot be reached",
        to_string(peer), patience.seconds());
}

std::string explain_stranger(const wire::IpAddress& peer) {
    return to_string(peer) + " accepted the connection, but is not a spindrift-rnic";
}

std::string explain_missing_verdict(const wire::IpAddress& peer) {
    return to_string(peer) + " went away without a verdict on the data";
}

std::string explain_stuck(Qpn qpn, const wire::IpAddress& peer, std::uint32_t outstanding) {
    return fmt::format("QP {:#x} to {} is stuck with {} message{} outstanding", qpn, to_string(peer),
                       outstanding, outstanding == 1 ? "" : "s");
}

}  // namespace spindrift::apps::workload
