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
inline constexpr std::string_view count_help =
    "For a `stream`, its messages over all its QPs; with `duration` too, the first to be reached ends it. "
    "For a collective or an `incast`, how many follow each other. For `broadcast`, the messages.";
inline constexpr std::string_view qps_help =
    "For a `stream`, the queue pairs that share the messages. For collectives, the channels on each NIC: the "
    "buffer is split over them, and each has its own QPs.";
inline constexpr std::string_view file_help =
    "For `flows`, a file of HPCC, ConWeave or ns3-rdma, or CSV with the header `src,dst,bytes,start_us`. Its "
    "times count from the earliest flow of all such files, plus `start`. For a `trace`, its file, or for "
    "Chakra the PREFIX of `PREFIX.RANK.et`.";
inline constexpr std::string_view format_help =
    R"(The dialect of `file`. A `trace` needs one of `"goal"`, `"chakra"`, `"htsim"` and `"aicb"`.)";
inline constexpr std::string_view hosts_help = "The host of rank 0, of rank 1, and so on.";
inline constexpr std::string_view iterations_help = "Of a training job, or of an AICB file.";
inline constexpr std::string_view peer_help =
    "The peer RNIC. For `poisson`, a list of peers that are equally likely, where this RNIC is passed over. "
    "For `broadcast`, the list of receivers, which `multicast` makes optional.";

}  // namespace spindrift::apps::workload
