// `kind = "incast"`: many hosts send one flow each to one, all at once.
#pragma once

#include "apps/workload/kinds/flows/lists.hpp"

namespace spindrift::apps::workload {

struct IncastKind {
    static constexpr std::string_view name = "incast";

    std::vector<std::uint32_t> from;
    std::uint32_t to = 0;
    Bytes size = kibibytes(64);

    void describe(config::Section& section) {
        section.key("from", from, from_help, {.unset = "every other host"});
        section.key("to", to, to_help, {.required = true});
        describe_flow_size(section, size);
    }

    void plan(ScenarioSite& site) const {
        std::vector<std::uint32_t> senders = from;
        if (senders.empty()) {
            senders = site.sources();
            for (std::uint32_t& sender : senders) {
                sender = site.number_of(sender);
            }
            std::erase(senders, to);
        }
        if (senders.empty()) {
            site.refuse("to", "every other host is attached, so none can send");
        }
        FlowLists lists{site};
        for (const std::uint32_t sender : senders) {
            site.check_pair(sender, to);
            lists.add(site.host_numbered(sender), site.host_numbered(to), size.count);
        }
        lists.give();
    }
};

}  // namespace spindrift::apps::workload
