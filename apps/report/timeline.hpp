// Some of a series' samples, as the bounds of the intervals that a chart shows.
#pragma once

#include "apps/report/page.hpp"
#include "common/core/time.hpp"

namespace spindrift::apps::report {

/// Samples are running totals, so that any of them can be left out.
template <typename Sample>
class Timeline {
public:
    Timeline(const std::vector<Sample>& all, std::size_t intervals) {
        for (const std::size_t index : spread_indexes(all.size(), intervals + 1)) {
            if (samples_.empty() || all[index].time > samples_.back()->time) {
                samples_.push_back(&all[index]);
            }
        }
        // A flow may begin just before a sample, or end just after one. A rate over that sliver would be
        // noise.
        const auto span = [&](std::size_t interval) {
            return samples_[interval + 1]->time - samples_[interval]->time;
        };
        if (samples_.size() > 2 && span(samples_.size() - 2) * 2 < span(samples_.size() - 3)) {
            samples_.erase(samples_.end() - 2);
        }
        if (samples_.size() > 2 && span(0) * 3 < span(1)) {
            samples_.erase(samples_.begin() + 1);
        }
    }

    const std::vector<const Sample*>& samples() const { return samples_; }

    /// The bounds of the intervals.
    std::vector<double> times_us() const {
        std::vector<double> times;
        times.reserve(samples_.size());
        for (const Sample* sample : samples_) {
            times.push_back(rounded((sample->time - Time{}).microseconds(), 10));
        }
        return times;
    }

    template <typename BytesOf>
    std::vector<double> gbps(BytesOf bytes_of) const {
        std::vector<double> rates;
        for (std::size_t i = 1; i < samples_.size(); ++i) {
            // A total falls when a half-sent message fails.
            const std::uint64_t after = bytes_of(*samples_[i]);
            const std::uint64_t gain = after - std::min<std::uint64_t>(after, bytes_of(*samples_[i - 1]));
            const Duration span = samples_[i]->time - samples_[i - 1]->time;
            rates.push_back(rounded(static_cast<double>(gain) * 8e-9 / span.seconds()));
        }
        return rates;
    }

private:
    std::vector<const Sample*> samples_;
};

}  // namespace spindrift::apps::report
