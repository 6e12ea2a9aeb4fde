#include "rnic_emu/verbs/service/cm_ports.hpp"

#include <algorithm>

namespace spindrift::rnic::verbs {
namespace {

constexpr std::uint16_t first_free_port = 32768;
constexpr Duration vacancy_time = seconds(2);

}  // namespace

bool Binding::covers(const wire::IpAddress& other) const {
    return address.is_unspecified() ? has_both_versions || address.is_v4() == other.is_v4()
                                    : address == other;
}

bool CmPorts::bind(Handle id, Binding& binding) {
    for (std::uint32_t tries = 0; binding.port == 0 && tries < first_free_port; ++tries) {
        const auto next = static_cast<std::uint16_t>(next_port_++ | first_free_port);
        binding.port = next % lane_count_ != lane_ || holders_.contains(binding.service_at(next)) ? 0 : next;
    }
    const auto [first, last] = holders_.equal_range(binding.service());
    if (binding.port == 0 || std::any_of(first, last, [&](const auto& entry) {
            const Binding& other = entry.second.binding;
            return other.covers(binding.address) || binding.covers(other.address);
        })) {
        return false;
    }
    holders_.emplace(binding.service(), Holder{id, binding});
    return true;
}

void CmPorts::unbind(Handle id, const Binding& binding) {
    const auto [first, last] = holders_.equal_range(binding.service());
    if (const auto found =
            std::find_if(first, last, [&](const auto& entry) { return entry.second.id == id; });
        found != last) {
        holders_.erase(found);
    }
}

std::optional<Handle> CmPorts::find(std::uint64_t service, const wire::IpAddress& address) const {
    const auto [first, last] = holders_.equal_range(service);
    const auto found =
        std::find_if(first, last, [&](const auto& entry) { return entry.second.binding.covers(address); });
    return found != last ? std::optional{found->second.id} : std::nullopt;
}

void CmPorts::note_closed_listener(Time now, const Binding& binding) {
    vacancies_[binding.service()] = {now + vacancy_time, binding};
}

Time CmPorts::patience_for(Time now, std::uint64_t service, const wire::IpAddress& peer,
                           const wire::IpAddress& address) const {
    if (expects_listeners_) {
        return now + vacancy_time;
    }
    // In either port space: perftest's datagram tests meet over a connection too.
    const auto port = static_cast<std::uint16_t>(service);
    for (const std::uint64_t closed : {wire::ip_service_id(port), wire::datagram_service_id(port)}) {
        const auto vacancy = vacancies_.find(closed);
        if (vacancy == vacancies_.end() || !vacancy->second.binding.covers(address)) {
            continue;
        }
        if (accepted_.contains({port, peer})) {
            return now + vacancy_time;
        }
        if (closed == service) {
            return vacancy->second.until;
        }
    }
    return now;
}

}  // namespace spindrift::rnic::verbs
