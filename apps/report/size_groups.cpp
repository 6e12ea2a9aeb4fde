#include "apps/report/size_groups.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include <nlohmann/json.hpp>

namespace spindrift::apps::report {
namespace {

constexpr double base = 1.01;
constexpr std::int64_t max_step = 32;

/// The next size that someone might choose for the edge of a bin: a power of two, or a round number.
std::uint64_t round_size_from(std::uint64_t bytes) {
    constexpr std::array<std::uint64_t, 11> leads{10, 15, 20, 25, 30, 40, 50, 60, 70, 80, 90};
    constexpr std::uint64_t largest = std::uint64_t{1} << 56;
    for (std::uint64_t scale = 1; bytes <= largest; scale *= 10) {
        for (const std::uint64_t lead : leads) {
            if (lead * scale >= bytes) {
                return std::min(lead * scale, std::bit_ceil(bytes));
            }
        }
    }
    return bytes;
}

std::vector<std::int64_t> cells_of(const std::map<std::int64_t, std::uint64_t>& buckets, std::int64_t step) {
    std::vector<std::int64_t> cells;
    std::int64_t next = 0;
    for (const auto& [fine, count] : buckets) {
        const std::int64_t index = fine / step;
        if (index > next) {
            cells.push_back(next - index);
        }
        if (index >= next) {
            cells.push_back(0);
        }
        cells.back() += static_cast<std::int64_t>(count);
        next = index + 1;
    }
    return cells;
}

}  // namespace

SizeGroups::SizeGroups(const Json& data) : step_(std::clamp<std::int64_t>(data.at("step"), 1, max_step)) {
    for (const Json& each : data.at("groups")) {
        Group& group = groups_[each.at("up_to")] = {each.at("least"), each.at("sum"), each.at("max")};
        std::int64_t index = 0;
        for (const std::int64_t cell : each.at("buckets")) {
            if (cell > 0) {
                group.buckets[index * step_] = cell;
            }
            index += cell < 0 ? -cell : 1;
        }
    }
}

void SizeGroups::add(std::uint64_t bytes, double slowdown, std::uint64_t times) {
    if (times == 0) {
        return;
    }
    Group& group = groups_[round_size_from(bytes)];
    group.least_bytes = std::min(group.least_bytes, bytes);
    group.sum += slowdown * static_cast<double>(times);
    group.max = std::max(group.max, slowdown);
    group.buckets[static_cast<std::int64_t>(std::log(std::max(slowdown, 1.0)) / std::log(base))] += times;
}

void SizeGroups::merge(const SizeGroups& other) {
    step_ = std::max(step_, other.step_);
    for (const auto& [up_to, theirs] : other.groups_) {
        Group& group = groups_[up_to];
        group.least_bytes = std::min(group.least_bytes, theirs.least_bytes);
        group.sum += theirs.sum;
        group.max = std::max(group.max, theirs.max);
        for (const auto& [index, count] : theirs.buckets) {
            group.buckets[index] += count;
        }
    }
}

Json SizeGroups::data(std::size_t most_cells) const {
    for (std::int64_t step = step_;; step *= 2) {
        Json groups = Json::array();
        std::size_t cell_count = 0;
        for (const auto& [up_to, group] : groups_) {
            const std::vector<std::int64_t> cells = cells_of(group.buckets, step);
            cell_count += cells.size();
            groups.push_back({{"least", group.least_bytes},
                              {"up_to", up_to},
                              {"sum", rounded(group.sum, 6)},
                              {"max", rounded(group.max)},
                              {"buckets", cells}});
        }
        if (cell_count <= most_cells || step >= max_step) {
            return {{"base", base}, {"step", step}, {"groups", std::move(groups)}};
        }
    }
}

}  // namespace spindrift::apps::report
