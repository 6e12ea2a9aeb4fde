#include "apps/host/transport_keys.hpp"

#include <fmt/core.h>

namespace spindrift::apps {

std::string_view patient_recovery() {
    return std::ranges::find_if(rnic::recovery::kinds().all(), &rnic::recovery::Kind::waits_for_late_packets)
        ->name;
}

void refuse_choice(const rnic::Profile& profile, std::string_view key, std::string_view message,
                   const config::Document& document) {
    if (const TrafficClass* own = profile.traffic_class;
        own != nullptr && document.is_set({"class", own->name, key})) {
        document.error({"class", own->name, key}, message);
    }
    document.error({"rnic", key}, message);
}

void fit_transport(rnic::Settings& settings, std::span<TrafficClass> classes,
                   const config::Document& document) {
    for (std::size_t index = 0; index <= classes.size() && !document.is_set({"rnic", "recovery"}); ++index) {
        const rnic::Profile profile = settings.profiles(classes)[index];
        if (profile.is_selective() || !(profile.sprays() || profile.is_trimmed)) {
            continue;
        }
        if (index == 0) {
            settings.recovery = patient_recovery();
        } else if (!classes[index - 1].recovery) {
            classes[index - 1].recovery = patient_recovery();
        }
    }
    for (const rnic::Profile& profile : settings.profiles(classes)) {
        if (profile.sprays() && !profile.is_selective()) {
            refuse_choice(
                profile, "recovery",
                fmt::format(R"(go-back-N discards all that arrives out of order, so it cannot take )"
                            R"(entropy = "{}"; choose "{}")",
                            profile.entropy->name, patient_recovery()),
                document);
        }
        if (profile.sprays() && profile.control->needs.telemetry) {
            refuse_choice(
                profile, "entropy",
                fmt::format(R"("{}" compares the telemetry of one path from packet to packet, so it )"
                            R"(cannot take entropy = "{}")",
                            profile.control->name, profile.entropy->name),
                document);
        }
    }
}

}  // namespace spindrift::apps
