#include "apps/workload/kinds/flows/lists.hpp"

#include "apps/workload/kinds/flows/flows.hpp"

namespace spindrift::apps::workload {

std::unique_ptr<Workload> FlowListSettings::start(const Workload::Context& context) const {
    return std::make_unique<Flows>(context, *this);
}

std::vector<Part> FlowListSettings::split(std::size_t most) const {
    std::vector<FlowListSettings> lists(std::clamp<std::size_t>(flows.size(), 1, most),
                                        {{}, verify, waits_for_peer, timing});
    for (std::size_t index = 0; index < flows.size(); ++index) {
        lists[index % lists.size()].flows.push_back(flows[index]);
    }
    return {lists.begin(), lists.end()};
}

void FlowListSettings::list_loads(const LoadSink& offer) const {
    for (const PlannedFlow& flow : flows) {
        offer({flow.to, flow.bytes, 1, flow.due});
    }
}

std::map<std::uint32_t, FlowListSettings> FlowLists::take() {
    for (auto& [source, list] : lists_) {
        list.verify = site_.workload().verify;
        list.waits_for_peer = !site_.hosts[source].has_virtual_clock;
    }
    return std::move(lists_);
}

void FlowLists::give() {
    for (auto& [source, list] : take()) {
        site_.give(source, std::move(list));
    }
}

void describe_flow_size(config::Section& section, Bytes& size) {
    section.key("size", size, "The length of each message.", {.max = Bytes{max_flow_length}});
}

}  // namespace spindrift::apps::workload
