// `after`: which workloads wait for which.
#include <fmt/core.h>

#include "apps/keys/node_config.hpp"
#include "apps/workload/site.hpp"

namespace spindrift::apps::workload {
namespace {

using Lists = std::vector<std::vector<std::uint32_t>>;

/// One that waits, through any others, for itself.
std::optional<std::uint32_t> find_circle(const Lists& before, const Lists& followers) {
    std::vector<std::size_t> left(before.size());
    std::vector<std::uint32_t> free;
    for (std::uint32_t index = 0; index < before.size(); ++index) {
        left[index] = before[index].size();
        if (left[index] == 0) {
            free.push_back(index);
        }
    }
    for (std::size_t next = 0; next < free.size(); ++next) {
        std::ranges::copy_if(followers[free[next]], std::back_inserter(free),
                             [&](std::uint32_t follower) { return --left[follower] == 0; });
    }
    if (free.size() == before.size()) {
        return std::nullopt;
    }
    auto stuck = static_cast<std::uint32_t>(std::ranges::max_element(left) - left.begin());
    for (std::size_t step = 0; step < before.size(); ++step) {
        stuck = *std::ranges::find_if(before[stuck], [&](std::uint32_t other) { return left[other] > 0; });
    }
    return stuck;
}

}  // namespace

void Site::plan_order() {
    std::vector<std::string_view> names(workloads_.size());
    std::ranges::transform(workloads_, names.begin(), &WorkloadKeys::name);
    Lists before(names.size());
    Lists followers(names.size());
    for (index_ = 0; index_ < names.size(); ++index_) {
        for (const std::string& name : workload().after) {
            find_named(name, names, "workload", document, {"workload", workload().name, "after"});
            before[index_].push_back(
                static_cast<std::uint32_t>(std::ranges::find(names, name) - names.begin()));
            followers[before[index_].back()].push_back(index_);
        }
    }
    if (const auto circle = find_circle(before, followers)) {
        turn_to(*circle);
        refuse("after", "it waits for itself, so it could never begin");
    }
    std::vector<std::shared_ptr<Order>> orders(names.size());
    std::vector<std::vector<wire::IpAddress>> hosts(names.size());
    for (WorkloadPlan::Host& host : plan_.hosts) {
        for (std::size_t part = 0; part < host.workloads.size(); ++part) {
            const std::uint32_t index = host.workloads[part];
            if (!before[index].empty() || !followers[index].empty()) {
                hosts[index].push_back(host.address);
                orders[index] = orders[index] ? orders[index] : std::make_shared<Order>(Order{host.address});
                ++orders[index]->parts;
                host.settings[part].order = orders[index];
            }
        }
    }
    for (std::uint32_t index = 0; index < names.size(); ++index) {
        for (const std::uint32_t follower : followers[index]) {
            if (orders[index] && orders[follower]) {
                orders[follower]->before.emplace(index + 1, names[index]);
                for (const wire::IpAddress& host : hosts[follower]) {
                    orders[index]->followers.emplace_back(host, follower + 1);
                }
            }
        }
    }
}

}  // namespace spindrift::apps::workload
