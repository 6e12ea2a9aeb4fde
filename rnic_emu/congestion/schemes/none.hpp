// No congestion control: like Soft-RoCE, the RNIC sends no CNP and ignores those that it gets.
#pragma once

#include "rnic_emu/congestion/scheme.hpp"

namespace spindrift::rnic::congestion {

struct None {
    static constexpr std::string_view name = "none";

    struct State {};
};

}  // namespace spindrift::rnic::congestion
