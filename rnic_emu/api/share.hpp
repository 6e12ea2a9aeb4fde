// Who gets how much of the port: the operator's tenants, and each QP's place in one.
#pragma once

#include <optional>
#include <string>

#include "common/core/units.hpp"

namespace spindrift::rnic {

enum class TenantId : std::uint16_t {};

/// It always exists, and has every QP that was given no other.
inline constexpr TenantId default_tenant{};
inline constexpr std::string_view default_tenant_name = "default";

inline constexpr std::size_t max_tenants = 1024;
inline constexpr std::int64_t max_weight = 1000;
inline constexpr Rate min_rate_limit = mbps(1);

/// Weights are wide and signed here, so that a bad one arrives as it was written.
struct TenantSettings {
    std::string name;
    std::int64_t weight = 1;
    /// Of payload.
    std::optional<Rate> rate_limit;
};

struct Share {
    TenantId tenant = default_tenant;
    bool is_latency_sensitive = false;
    /// Among the QPs of its tenant.
    std::int32_t weight = 1;
    /// Its owner's mark, by which `Device::labelled_qps` finds it.
    std::uint32_t label = 0;
};

/// Why a change was not made, as a sentence; empty if it was.
using Refusal = std::optional<std::string>;

Refusal check_weight(std::int64_t weight);

/// Stands for a name on the wire and in labels. Never 0.
std::uint32_t name_code(std::string_view name);

}  // namespace spindrift::rnic
