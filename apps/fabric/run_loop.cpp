#include "apps/fabric/run_loop.hpp"

#include <chrono>
#include <cmath>

#include <fmt/core.h>

#include "apps/cli/command.hpp"
#include "apps/cli/log.hpp"
#include "apps/control/control_plane.hpp"

namespace spindrift::apps {
namespace {

using WallClock = std::chrono::steady_clock;
using namespace std::chrono_literals;

std::string in_words(double seconds) {
    using Unit = std::pair<double, std::string_view>;
    for (const auto& [length, name] : {Unit{86400, "days"}, Unit{3600, "h"}, Unit{60, "min"}}) {
        if (seconds >= 2 * length) {
            return fmt::format("{:.0f} {}", seconds / length, name);
        }
    }
    return fmt::format("{:.0f} s", std::ceil(seconds));
}

class RunLoop {
public:
    RunLoop(Fabric& fabric, Series& series, StallWatch& watch, ErrorLog& errors, ControlPlane* control)
        : fabric_(fabric),
          series_(series),
          watch_(watch),
          errors_(errors),
          control_(control),
          is_live_(fabric.plan().clock() == Clock::live) {}

    std::optional<Duration> run(Time end) {
        end_ = end;
        series_.sample(fabric_);
        const bool only_serves = fabric_.plan().scenario().workloads.empty();
        while (fabric_.now() < end && stop_signal() == 0) {
            advance_to(std::min(series_.next_sample(), end));
            series_.sample(fabric_);
            end_deadlocks();
            if (!only_serves && fabric_.have_workloads_ended()) {
                return std::nullopt;
            }
            if (!only_serves && fabric_.has_drained()) {
                fabric_.give_up();
                wind_down();
                return std::nullopt;
            }
        }
        const Duration stopped_after = fabric_.now() - Time{};
        fabric_.stop_workloads();
        fabric_.end_programs();
        wind_down();
        return stopped_after;
    }

private:
    struct Look {
        std::uint64_t heard = 0;
        Time idle_since = Time::never();
    };

    /// Gives up each workload whose ranks all wait. A letter may be on its way, and live hosts are asked one
    /// after another, so it takes two looks that agree.
    void end_deadlocks() {
        const Duration patience =
            is_live_ ? milliseconds(250) : fabric_.plan().longest_round_trip() + Driver::max_deferral;
        looks_.resize(series_.progress().size());
        for (std::size_t index = 0; index < looks_.size(); ++index) {
            const workload::Progress& progress = series_.progress()[index];
            Look& look = looks_[index];
            if (progress.is_active || !progress.is_waiting) {
                look = {};
            } else if (look.idle_since == Time::never() || look.heard != progress.heard) {
                look = {progress.heard, fabric_.now()};
            } else if (fabric_.now() - look.idle_since > patience) {
                fabric_.give_up(index);
            }
        }
    }

    /// In slices of about 50 ms of wall time, for signals and progress. They change nothing in the run: under
    /// the virtual clock it is only judged at its samples.
    void advance_to(Time end) {
        while (fabric_.now() < end && stop_signal() == 0) {
            const auto started = WallClock::now();
            const Time slice_end =
                std::max(fabric_.now() + slice_, is_live_ ? Time{} : fabric_.driver().next_event());
            fabric_.run_until(std::min({end, watch_.next_sample(), slice_end}));
            if (fabric_.now() >= watch_.next_sample()) {
                watch_.sample(fabric_);
            }
            if (control_ != nullptr) {
                control_->serve();
            }
            const auto ended = WallClock::now();
            slice_ = std::clamp(ended - started < 50ms ? slice_ * 2 : slice_ / 2, microseconds(1),
                                is_live_ ? milliseconds(10) : microseconds(200));
            if (ended >= next_report_) {
                next_report_ = ended + 1s;
                report_progress();
                fabric_.visit_results([&](workload::Result result) {
                    watch_.explain(result);
                    errors_.add(result);
                });
            }
            if (is_live_ && !series_.progress().empty() && fabric_.have_workloads_ended()) {
                return;
            }
        }
    }

    /// By the bytes of all workloads together, or by the one with a duration that has the longest to go.
    double share_done(std::span<const workload::Progress> workloads) const {
        const auto by_bytes = [](const workload::Progress& progress) {
            return static_cast<double>(progress.acknowledged_bytes) / std::max(progress.planned_bytes, 1.0);
        };
        // Time in which nothing is sent passes at no cost.
        const auto by_time = [&](Duration start, Time end) {
            return (fabric_.now() - Time{} - start).seconds() /
                   std::max(end - Time{} - start, Duration{1}).seconds();
        };
        double share = 1;
        workload::Progress counted;
        Duration first_start{INT64_MAX};
        for (std::size_t index = 0; index < workloads.size(); ++index) {
            const workload::Progress& each = workloads[index];
            const Duration start = fabric_.plan().scenario().workloads[index].start;
            first_start = std::min(first_start, start);
            if (each.planned_end == Time{}) {
                counted.add(each);
            } else {
                share = std::min(share, std::max(by_time(start, each.planned_end),
                                                 each.planned_bytes > 0 ? by_bytes(each) : 0));
            }
        }
        share = std::min(share, counted.planned_bytes > 0 ? by_bytes(counted) : 1);
        return std::clamp(end_ != Time::never() ? by_time(first_start, end_) : 0, share, 1.0);
    }

    void report_progress() const {
        const std::vector<workload::Progress> workloads = fabric_.progress();
        if (workloads.empty()) {
            return;
        }
        if (!fabric_.plan().workloads().programs.empty()) {
            // Only the programs know how far they are.
            log::info(fmt::format("at {:.3f} ms", fabric_.now().seconds() * 1e3));
            return;
        }
        workload::Progress total;
        for (const workload::Progress& workload : workloads) {
            total.add(workload);
        }
        const double share = share_done(workloads);
        const std::chrono::duration<double> spent = WallClock::now() - started_;
        log::info(fmt::format(
            "at {:.3f} ms: {}{} messages done, {:.1f} MB acknowledged; {:.0f}%{}",
            fabric_.now().seconds() * 1e3, total.done,
            total.planned >= std::max<std::uint64_t>(total.done, 1) ? fmt::format(" of {}", total.planned)
                                                                    : "",
            static_cast<double>(total.acknowledged_bytes) / 1e6, std::floor(share * 100),
            share > 0 ? fmt::format(", about {} left", in_words(spent.count() * (1 - share) / share)) : ""));
    }

    /// Gives the flows time to close, which brings their verdicts.
    void wind_down() {
        const Duration step = is_live_ ? milliseconds(10) : fabric_.plan().first_series_interval();
        const Time limit =
            fabric_.now() + (is_live_ ? seconds(3) : fabric_.plan().scenario().rnic.ack_timeout * 64);
        fabric_.run_until(fabric_.now());
        while (!fabric_.have_workloads_ended() && fabric_.now() < limit) {
            fabric_.run_until(fabric_.now() + step);
        }
    }

    Fabric& fabric_;
    Series& series_;
    StallWatch& watch_;
    ErrorLog& errors_;
    ControlPlane* control_;
    bool is_live_;
    Duration slice_ = microseconds(10);
    Time end_;
    /// By workload.
    std::vector<Look> looks_;
    WallClock::time_point started_ = WallClock::now();
    WallClock::time_point next_report_ = started_ + 1s;
};

}  // namespace

void ErrorLog::add(const workload::Result& result) {
    constexpr std::size_t most = 8;
    fallbacks_.add(result);
    for (const std::string& error : result.errors) {
        if (std::set<std::string>& logged = logged_[result.name];
            logged.size() < most && logged.insert(error).second) {
            log::error(fmt::format("{}: {}", result.name, error));
        }
    }
}

std::optional<Duration> run_to_end(Fabric& fabric, Series& series, StallWatch& watch, ErrorLog& errors,
                                   std::optional<Duration> duration, ControlPlane* control) {
    const auto stopped_after =
        RunLoop{fabric, series, watch, errors, control}.run(duration ? Time{} + *duration : Time::never());
    fabric.end_programs();
    series.finish(fabric);
    return stopped_after;
}

}  // namespace spindrift::apps
