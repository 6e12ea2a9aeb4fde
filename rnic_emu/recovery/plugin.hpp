// All that a recovery scheme includes.
#pragma once

#include "common/scheme/plugin.hpp"
#include "rnic_emu/config/registries.hpp"
#include "rnic_emu/qp/queue_pair.hpp"
#include "rnic_emu/recovery/bitmaps.hpp"

namespace spindrift::rnic::recovery {

template <typename T>
Kind kind_of() {
    Kind kind{scheme::entry_of<T>()};
    if constexpr (std::derived_from<T, Scheme>) {
        static_assert(T::own_traits.code != 0);
        kind.wire_codes = {"recovery code " + std::to_string(T::own_traits.code)};
        kind.waits_for_late_packets = T::own_traits.marks_attempts;
        kind.make = [](const scheme::Settings& settings, const Sizing& sizing) -> std::unique_ptr<Scheme> {
            return scheme::make_counted<T>(settings, sizing);
        };
    }
    if constexpr (requires { &T::reads_host; }) {
        kind.reads_host = [](const scheme::Settings& all) {
            return T::reads_host(all.get<typename T::Settings>());
        };
    }
    return kind;
}

}  // namespace spindrift::rnic::recovery

namespace spindrift::scheme {

template <std::derived_from<rnic::recovery::Scheme> T>
void enlist() {
    rnic::recovery::kinds().add(rnic::recovery::kind_of<T>());
}

}  // namespace spindrift::scheme
