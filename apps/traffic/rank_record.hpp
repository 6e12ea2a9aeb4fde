// Where one rank's time went.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "common/core/time.hpp"

namespace spindrift::apps::workload {

enum class Activity : std::uint8_t { compute, tensor, pipeline, data, expert, bubble, communication };

inline constexpr auto activity_names =
    std::to_array<std::string_view>({"compute", "tensor parallel", "pipeline parallel", "data parallel",
                                     "expert parallel", "bubble", "communication"});

struct Span {
    /// It lasts as long as the plan.
    std::string_view name;
    Activity activity = Activity::compute;
    /// The rank did not wait for it.
    bool is_in_background = false;
    Time begin;
    Time end;
};

struct RankRecord {
    /// When it finished something that has a number, such as a group's collectives or an iteration.
    struct Mark {
        std::uint32_t number;
        Time at;
    };

    std::uint32_t rank = 0;
    std::uint32_t host = 0;
    /// By activity, over all spans but those in the background.
    std::array<Duration, activity_names.size()> spent{};
    std::vector<Mark> marks;
    /// Only its first, if it has very many.
    std::vector<Span> spans;
    std::uint64_t spans_left_out = 0;
};

}  // namespace spindrift::apps::workload
