// Where one rank's time went.
#pragma once

#include <array>
#include <optional>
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

/// What made a rank go on, and what it did then. `spindrift explain` follows these back from a job's end.
struct Journal {
    struct Step {
        enum class Kind : std::uint8_t { began, arrived, signalled, acknowledged, woken };

        Kind kind;
        Time at;
        /// The rank that sent it, or the index of the deed that has ended.
        std::uint32_t other = 0;
        std::uint32_t tag = 0;
    };

    /// A WRITE, a signal, or computing.
    struct Deed {
        /// The step that it followed.
        std::uint32_t step = 0;
        Time begin;
        /// When it was acknowledged, or the rank woke.
        Time end = Time::never();
        std::uint32_t to = 0;
        /// If it makes a step of the receiver.
        std::optional<std::uint32_t> tag;
        std::uint32_t bytes = 0;
        bool is_signal = false;
        bool is_over_nvlink = false;
    };

    std::vector<Step> steps;
    std::vector<Deed> deeds;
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
    /// Empty in an ordinary run.
    Journal journal;
};

}  // namespace spindrift::apps::workload
