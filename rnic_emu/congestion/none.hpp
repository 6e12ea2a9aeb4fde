// No congestion control: like Soft-RoCE, the RNIC sends no CNP and ignores those that it gets.
#pragma once

#include "rnic_emu/congestion/scheme.hpp"

namespace spindrift::rnic::congestion {

struct None {
    struct Settings {
        static constexpr std::string_view name = "none";
    };
    struct State {};

    None(const Settings& /*settings*/, Rate /*line_rate*/) {}

    static std::optional<Duration> cnp_interval() { return std::nullopt; }
    static void on_cnp(State& /*state*/, Time /*now*/) {}
    static std::optional<Limit> limit(State& /*state*/, Time /*now*/) { return std::nullopt; }
};

}  // namespace spindrift::rnic::congestion
