// The sentences in which workloads report what went wrong.
#pragma once

#include <string>

#include "apps/traffic/protocol.hpp"
#include "rnic_emu/device/device.hpp"

namespace spindrift::apps::workload {

/// The status by name, the QP, the PSN and the likely cause.
std::string explain_failure(const Device& device, Qpn qpn, const wire::IpAddress& peer);

std::string explain_connect_error(const wire::IpAddress& peer, std::errc error);
std::string_view explain(Denial::Cause cause);
std::string explain_rejection(const CmEvent& event, std::uint32_t path_mtu);
std::string explain_silence(const wire::IpAddress& peer, Duration patience);
std::string explain_stranger(const wire::IpAddress& peer);
std::string explain_missing_verdict(const wire::IpAddress& peer);
std::string explain_stuck(Qpn qpn, const wire::IpAddress& peer, std::uint32_t outstanding);

}  // namespace spindrift::apps::workload
