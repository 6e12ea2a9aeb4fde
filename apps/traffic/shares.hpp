// A workload's share of the port, as its peers learn it. They send its READ responses and relay its
// broadcasts.
#pragma once

#include "apps/traffic/rnic.hpp"
#include "common/wire/endian.hpp"
#include "rnic_emu/config/tenants.hpp"

namespace spindrift::apps::workload {

/// All zeros mean the defaults.
struct ShareOffer {
    wire::Be32 tenant_code;
    wire::Be32 label;
    wire::Be16 weight;
    std::uint8_t is_latency_sensitive;

    static ShareOffer of(const Share& share, const Tenants& tenants) {
        return {wire::Be32{name_code(tenants[share.tenant].name)}, wire::Be32{share.label},
                wire::Be16{static_cast<std::uint16_t>(share.weight)},
                share.is_latency_sensitive ? std::uint8_t{1} : std::uint8_t{0}};
    }

    /// A tenant that this RNIC does not have becomes its default one.
    Share under(const Tenants& tenants) const {
        return {.tenant = tenants.find_code(tenant_code.get()).value_or(default_tenant),
                .is_latency_sensitive = is_latency_sensitive != 0,
                .weight = check_weight(weight.get()) ? 1 : weight.get(),
                .label = label.get()};
    }
};

}  // namespace spindrift::apps::workload
