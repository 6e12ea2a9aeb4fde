// How an RNIC's schemes fit together, which is the same for a daemon and for a scenario.
#pragma once

#include "common/config/document.hpp"
#include "rnic_emu/config/settings.hpp"

namespace spindrift::apps {

/// Gives traffic that is sprayed or trimmed a recovery scheme for that, unless it has been given one. Throws
/// `config::Error` for schemes that cannot work together.
void fit_transport(rnic::Settings& settings, std::span<TrafficClass> classes,
                   const config::Document& document);

/// At the key that chose this for the profile: its class's, if that has it, or else the RNIC's.
[[noreturn]] void refuse_choice(const rnic::Profile& profile, std::string_view key, std::string_view message,
                                const config::Document& document);

/// The recovery scheme that suits sprayed and trimmed traffic.
std::string_view patient_recovery();

}  // namespace spindrift::apps
