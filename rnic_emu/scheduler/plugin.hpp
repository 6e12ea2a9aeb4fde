// All that a scheduler includes.
#pragma once

#include "common/scheme/plugin.hpp"
#include "rnic_emu/config/registries.hpp"
#include "rnic_emu/qp/queue_pair.hpp"
#include "rnic_emu/scheduler/scheme.hpp"

namespace spindrift::rnic::scheduler {

template <std::derived_from<Scheduler> T>
Kind kind_of() {
    Kind kind{scheme::entry_of<T>()};
    kind.make = [](const scheme::Settings& settings, const Setup& setup) -> std::unique_ptr<Scheduler> {
        return scheme::make_counted<T>(settings, setup);
    };
    if constexpr (requires { &T::turn; }) {
        kind.weighted_turn = [](const scheme::Settings& all) {
            return T::turn(all.get<typename T::Settings>());
        };
    }
    return kind;
}

}  // namespace spindrift::rnic::scheduler

namespace spindrift::scheme {

template <std::derived_from<rnic::scheduler::Scheduler> T>
void enlist() {
    rnic::scheduler::kinds().add(rnic::scheduler::kind_of<T>());
}

}  // namespace spindrift::scheme
