// The operator's policy: each tenant's weight and rate limit.
#pragma once

#include <span>
#include <vector>

#include "rnic_emu/api/share.hpp"

namespace spindrift::rnic {

class Tenants {
public:
    /// One that is named `default_tenant_name` gives the default tenant its values. Throws
    /// `std::invalid_argument` for settings that `set` refuses.
    explicit Tenants(std::span<const TenantSettings> settings);

    /// Changes the tenant of this name, or adds it.
    Refusal set(const TenantSettings& settings);
    /// What `set` would say.
    Refusal check(const TenantSettings& settings) const;
    Refusal check(const Share& share) const;

    std::optional<TenantId> find(std::string_view name) const;
    std::optional<TenantId> find_code(std::uint32_t code) const;
    /// For a name that `find` does not know.
    std::string explain_unknown(std::string_view name) const;

    const TenantSettings& operator[](TenantId id) const { return all_[static_cast<std::size_t>(id)]; }
    std::span<const TenantSettings> all() const { return all_; }

private:
    std::vector<TenantSettings> all_{{std::string{default_tenant_name}}};
    std::vector<std::uint32_t> codes_{name_code(default_tenant_name)};
};

}  // namespace spindrift::rnic
