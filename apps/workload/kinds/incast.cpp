#include "apps/workload/kinds/incast.hpp"

#include <fmt/core.h>

#include "apps/workload/kinds/flows/lists.hpp"

namespace spindrift::apps::workload {

void IncastKind::describe(config::Section& section) {
    section.key("from", from, from_help, {.unset = "every other host"});
    section.key("count", count, count_help, {.min = 1, .max = max_messages});
    section.key("to", to, to_help, {.required = count == 1, .unset = "drawn for each incast"});
    describe_flow_size(section, size);
    section.key("interval", interval, "From one incast to the next.", {.max = seconds(1)});
    section.key(
        "fan_in", fan_in,
        "How many of the senders are drawn for each incast. With two numbers, that is drawn too, evenly "
        "from the first to the second.",
        {.min = 1, .unset = "all of them"});
    if (fan_in.size() > 2 || !std::ranges::is_sorted(fan_in)) {
        section.error("fan_in", "expected one number, or the least and the most, as in [4, 16]");
    }
    if (count == 1) {
        section.no_effect("interval", "unless `count` is more than 1");
    }
}

void IncastKind::plan(ScenarioSite& site) const {
    std::vector<std::uint32_t> all = from;
    if (from.empty()) {
        all = site.sources();
        std::ranges::transform(all, all.begin(), [&](std::uint32_t host) { return site.number_of(host); });
    }
    site.check_message_count(count * (fan_in.empty() ? static_cast<double>(all.size()) : fan_in.back()));
    Random random{site.seed()};
    FlowLists lists{site};
    for (std::uint32_t turn = 0; turn < count; ++turn) {
        const std::uint32_t receiver =
            to ? *to : site.number_of(static_cast<std::uint32_t>(random.below(site.host_count())));
        std::vector<std::uint32_t> senders = all;
        if (from.empty() || !to) {
            std::erase(senders, receiver);
        }
        if (senders.empty() && to) {
            site.refuse("to", "every other host is attached, so none can send");
        }
        if (!fan_in.empty()) {
            if (fan_in.back() > senders.size()) {
                site.refuse("fan_in",
                            fmt::format("only {} hosts can send to host {}", senders.size(), receiver));
            }
            const std::size_t chosen = fan_in.front() + random.below(fan_in.back() - fan_in.front() + 1);
            for (std::size_t place = 0; place < chosen; ++place) {
                std::swap(senders[place], senders[place + random.below(senders.size() - place)]);
            }
            senders.resize(chosen);
        }
        for (const std::uint32_t sender : senders) {
            site.check_pair(sender, receiver);
            lists.add(site.host_numbered(sender), site.host_numbered(receiver), size.count, interval * turn);
        }
    }
    lists.give();
}

}  // namespace spindrift::apps::workload
