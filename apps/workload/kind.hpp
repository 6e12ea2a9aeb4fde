// The values of a workload's `kind`. kinds/list.cpp has them.
#pragma once

#include <any>

#include "apps/workload/site.hpp"
#include "common/scheme/plugin.hpp"

namespace spindrift::apps::workload {

/// A kind's keys in one sort of file, and what becomes of them.
template <typename Where>
struct Form {
    void (*describe)(config::Section& section, std::any& keys) = nullptr;
    void (*plan)(const std::any& keys, Where& site) = nullptr;

    template <typename Keys>
    static Form of() {
        return {[](config::Section& section, std::any& keys) {
                    (keys.type() == typeid(Keys) ? std::any_cast<Keys&>(keys) : keys.emplace<Keys>())
                        .describe(section);
                },
                [](const std::any& keys, Where& site) { std::any_cast<const Keys&>(keys).plan(site); }};
    }
};

struct Kind : scheme::Entry {
    Form<ScenarioSite> in_scenario;
    /// Empty if a daemon cannot run it.
    Form<DaemonSite> in_daemon;
    std::unique_ptr<Service> (*make_service)(const Service::Setup& setup) = nullptr;
};

/// The class has a `name`, a scenario's keys, `describe(Section&)` and `plan(ScenarioSite&)`. Its `InDaemon`,
/// if it has one, is the same for a daemon, and it may have `make_service`.
template <typename T>
Kind kind_of() {
    Kind kind{scheme::entry_of<T>(), Form<ScenarioSite>::of<T>()};
    if constexpr (requires { typename T::InDaemon; }) {
        kind.in_daemon = Form<DaemonSite>::of<typename T::InDaemon>();
    }
    if constexpr (requires { &T::make_service; }) {
        kind.make_service = T::make_service;
    }
    return kind;
}

scheme::Registry<Kind>& kinds();

// The reference shows a key once, so these speak for every kind that has it.
inline constexpr std::string_view from_help =
    "The host that posts the messages. For `incast`, a list of hosts, or if left out all the others.";
inline constexpr std::string_view to_help =
    "The host that they go to. For `broadcast`, a list of hosts, or if left out the other members of its "
    "`multicast` group, or all the others.";
inline constexpr std::string_view peer_help =
    "The peer RNIC. For `poisson`, a list of peers that are equally likely, where this RNIC is passed over. "
    "For `broadcast`, the list of receivers, which `multicast` makes optional.";

}  // namespace spindrift::apps::workload
