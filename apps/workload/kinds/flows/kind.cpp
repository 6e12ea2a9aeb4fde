#include "apps/workload/kinds/flows/kind.hpp"

#include <fmt/core.h>

#include "apps/input/dialects.hpp"
#include "apps/workload/kinds/flows/flow_file.hpp"

namespace spindrift::apps::workload {

namespace {

/// The flow files of one config keep their times relative to each other, but nothing waits for the earliest.
class FlowFiles final : public Site::Joint {
public:
    void add(const Site& site, const FlowFile& file, std::map<std::uint32_t, FlowListSettings> lists) {
        earliest_ = std::min(earliest_, file.flows.front().due);
        lists_.emplace(site.index(), std::move(lists));
    }

    void finish(Site& site) override {
        for (auto& [index, lists] : lists_) {
            site.turn_to(index);
            for (auto& [source, list] : lists) {
                list.timing = Profile::Timing::listed;
                for (PlannedFlow& flow : list.flows) {
                    flow.due = flow.due - earliest_;
                }
                site.give(source, std::move(list));
            }
        }
    }

private:
    Duration earliest_{INT64_MAX};
    /// By workload and source.
    std::map<std::uint32_t, std::map<std::uint32_t, FlowListSettings>> lists_;
};

FlowFile load(const FlowFileKeys& keys, const HostReader& host_in, Site& site) {
    site.reads(keys.file);
    FlowFile file = read_flows(config::TextLines::from_file(keys.file, max_flow_file_size), keys.format,
                               host_in, site.document.remarks());
    const auto chosen = std::ranges::find(site.classes, site.workload().traffic_class, &TrafficClass::name);
    const unsigned priority =
        PriorityMap{site.classes}.of(chosen != site.classes.end() ? chosen->dscp : default_roce_dscp, true);
    if ((file.priorities & ~(1U << priority)) != 0) {
        site.warn("file", fmt::format("its priority column has no effect: all its flows get priority {}. For "
                                      "another, give them a workload with a `class`",
                                      priority));
    }
    return file;
}

wire::IpAddress address_in(const config::TextLines& lines, std::size_t field, std::string_view what,
                           std::span<const wire::IpAddress> hosts) {
    const std::string text = field < lines.fields().size() ? lines.fields()[field] : "";
    if (const auto address = wire::IpAddress::parse(text)) {
        return *address;
    }
    if (hosts.empty()) {
        lines.error(
            fmt::format("{} must be an IP address, not {}; for a file of host numbers, list their "
                        "addresses in the workload's `hosts`",
                        what, config::quote(text.substr(0, 60))));
    }
    return hosts[lines.integer(field, what, hosts.size() - 1)];
}

}  // namespace

void FlowFileKeys::describe(config::Section& section) {
    section.key("file", file, file_help, {.required = true});
    section.key("format", format, format_help,
                {.choices = dialect_names(Dialect::File::flows), .unset = "the one that it fits"});
}

void FlowsKind::plan(ScenarioSite& site) const {
    const auto host_in = [&](const config::TextLines& lines, std::size_t field, bool is_source) {
        const std::uint64_t host = lines.integer(field, is_source ? "the source" : "the destination");
        if (const std::string problem = site.host_problem(host, is_source); !problem.empty()) {
            lines.error(problem);
        }
        return site.host_numbered(host);
    };
    const FlowFile loaded = load(*this, host_in, site);
    FlowLists lists{site};
    for (const FlowFile::Flow& flow : loaded.flows) {
        lists.add(flow.source, flow.destination, flow.bytes, flow.due, flow.lifetime);
    }
    site.joint<FlowFiles>().add(site, loaded, lists.take());
}

void FlowsKind::InDaemon::describe(config::Section& section) {
    FlowFileKeys::describe(section);
    section.key("hosts", hosts, "The addresses of host 0, host 1 and so on, if the file has numbers.",
                {.unset = "the file has addresses"});
}

/// One file can serve every host of a test, and each runs the rows that start at it.
void FlowsKind::InDaemon::plan(DaemonSite& site) const {
    std::vector<wire::IpAddress> addresses;
    std::map<wire::IpAddress, std::uint32_t> numbers;
    bool is_own_row = false;
    const auto host_in = [&](const config::TextLines& lines, std::size_t field, bool is_source) {
        const wire::IpAddress address =
            address_in(lines, field, is_source ? "the source" : "the destination", hosts);
        if (is_source) {
            is_own_row = site.is_own(address);
        } else if (const auto problem = site.destination_problem(address); is_own_row && !problem.empty()) {
            lines.error(fmt::format("{} {}", to_string(address), problem));
        }
        const auto [entry, is_new] = numbers.emplace(address, addresses.size());
        if (is_new) {
            addresses.push_back(address);
        }
        return entry->second;
    };
    const FlowFile loaded = load(*this, host_in, site);
    std::map<std::uint32_t, FlowListSettings> lists{{0, {.verify = site.workload().verify}}};
    for (const FlowFile::Flow& flow : loaded.flows) {
        if (site.is_own(addresses[flow.source])) {
            lists[0].flows.push_back({addresses[flow.destination], flow.due, flow.bytes, flow.lifetime});
        }
    }
    if (lists[0].flows.empty()) {
        site.refuse("file",
                    "none of its flows starts at this RNIC's address; an RNIC that only receives needs "
                    "no workload");
    }
    site.joint<FlowFiles>().add(site, loaded, std::move(lists));
}

}  // namespace spindrift::apps::workload
