#include "rnic_emu/config/tenants.hpp"

#include <algorithm>
#include <stdexcept>

#include <fmt/core.h>

#include "common/core/random.hpp"

namespace spindrift::rnic {

Refusal check_weight(std::int64_t weight) {
    if (weight >= 1 && weight <= max_weight) {
        return std::nullopt;
    }
    return fmt::format("expected a weight from 1 to {}, found {}", max_weight, weight);
}

std::uint32_t name_code(std::string_view name) {
    return std::max(static_cast<std::uint32_t>(derive_seed(0, name)), 1U);
}

Tenants::Tenants(std::span<const TenantSettings> settings) {
    for (const TenantSettings& tenant : settings) {
        if (const Refusal refusal = set(tenant)) {
            throw std::invalid_argument{*refusal};
        }
    }
}

Refusal Tenants::check(const TenantSettings& settings) const {
    Refusal reason = check_weight(settings.weight);
    if (settings.rate_limit.value_or(min_rate_limit) < min_rate_limit) {
        reason = "expected a rate limit of at least 1Mbps";
    }
    if (!find(settings.name)) {
        if (all_.size() > max_tenants) {
            reason = fmt::format("an RNIC has at most {} tenants", max_tenants);
        } else if (const auto twin = find_code(name_code(settings.name))) {
            reason = fmt::format("on the wire its name looks like that of \"{}\"", (*this)[*twin].name);
        }
    }
    return reason ? Refusal{fmt::format("tenant \"{}\": {}", settings.name, *reason)} : std::nullopt;
}

Refusal Tenants::set(const TenantSettings& settings) {
    if (Refusal refusal = check(settings)) {
        return refusal;
    }
    if (const auto id = find(settings.name)) {
        all_[static_cast<std::size_t>(*id)] = settings;
    } else {
        all_.push_back(settings);
        codes_.push_back(name_code(settings.name));
    }
    return std::nullopt;
}

Refusal Tenants::check(const Share& share) const {
    if (static_cast<std::size_t>(share.tenant) >= all_.size()) {
        return fmt::format("there is no tenant number {}", static_cast<unsigned>(share.tenant));
    }
    return check_weight(share.weight);
}

std::optional<TenantId> Tenants::find(std::string_view name) const {
    const auto id = find_code(name_code(name));
    return id && (*this)[*id].name == name ? id : std::nullopt;
}

std::optional<TenantId> Tenants::find_code(std::uint32_t code) const {
    const auto found = std::ranges::find(codes_, code);
    return found != codes_.end() ? std::optional{static_cast<TenantId>(found - codes_.begin())}
                                 : std::nullopt;
}

std::string Tenants::explain_unknown(std::string_view name) const {
    constexpr std::size_t most_listed = 8;
    std::string known;
    for (const TenantSettings& tenant : all().first(std::min(all_.size(), most_listed))) {
        known += (known.empty() ? "" : ", ") + tenant.name;
    }
    return fmt::format("there is no tenant named \"{}\"; the RNIC has {}{}", name, known,
                       all_.size() > most_listed ? " and more" : "");
}

}  // namespace spindrift::rnic
