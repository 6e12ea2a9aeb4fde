#include "apps/results/share_series.hpp"

#include <numeric>

#include <fmt/format.h>

#include "apps/cli/table.hpp"
#include "apps/host/host.hpp"

namespace spindrift::apps {

ShareSeries::ShareSeries(Tenancy tenancy, std::span<const workload::Profile> workloads, Duration interval)
    : tenancy_(std::move(tenancy)),
      first_qp_{tenancy_.tenants.size()},
      interval_(interval),
      next_due_(Time{} + interval) {
    if (!is_wanted()) {
        return;
    }
    for (const workload::Profile& profile : workloads) {
        first_qp_.push_back(std::min(first_qp_.back() + profile.lasting_qps, first_qp_.front() + max_qps));
    }
    max_samples_ = std::clamp<std::size_t>(100'000 / first_qp_.back(), 8, 500) * 2;
    taking_.resize(first_qp_.back());
    samples_.push_back({Time{}, taking_});
}

void ShareSeries::add(std::size_t workload, const workload::Host& host, std::size_t part,
                      std::size_t first_qp) {
    const std::vector<std::uint64_t> by_qp = host.progress_by_qp(part);
    taking_[tenancy_.members[workload].tenant] +=
        by_qp.empty() ? host.progress(part).acknowledged_bytes : std::reduce(by_qp.begin(), by_qp.end());
    const std::size_t first = std::min(first_qp_[workload] + first_qp, first_qp_[workload + 1]);
    const std::size_t followed = std::min(by_qp.size(), first_qp_[workload + 1] - first);
    std::copy_n(by_qp.begin(), followed, std::span{taking_}.subspan(first).begin());
}

void ShareSeries::end_sample(Time now) {
    if (samples_.size() > max_samples_ && now > samples_.back().time) {
        for (std::size_t index = 1; index * 2 < samples_.size(); ++index) {
            samples_[index] = std::move(samples_[index * 2]);
        }
        samples_.resize(max_samples_ / 2 + 1);
    }
    if (now > samples_.back().time) {
        samples_.push_back({now, taking_});
        interval_ = samples_.size() > max_samples_ ? interval_ * 2 : interval_;
    }
    std::ranges::fill(taking_, 0);
    next_due_ = Time{} + interval_ * ((now - Time{}) / interval_ + 1);
}

std::string ShareSeries::csv() const {
    std::vector<std::string> subjects;
    subjects.reserve(taking_.size());
    for (const rnic::TenantSettings& tenant : tenancy_.tenants) {
        subjects.push_back(fmt::format("tenant,{},,", csv_text(tenant.name)));
    }
    for (std::size_t workload = 0; workload < tenancy_.members.size(); ++workload) {
        const Tenancy::Member& member = tenancy_.members[workload];
        const std::string names =
            csv_text(tenancy_.tenants[member.tenant].name) + ',' + csv_text(member.workload);
        for (std::size_t qp = 0; qp < first_qp_[workload + 1] - first_qp_[workload]; ++qp) {
            subjects.push_back(fmt::format("qp,{},{}", names, qp));
        }
    }

    std::string text = "time_us,kind,tenant,workload,qp,goodput_gbps,share_percent\n";
    for (std::size_t index = 1; index < samples_.size(); ++index) {
        const Sample& before = samples_[index - 1];
        const Sample& after = samples_[index];
        // A total falls when a half-sent message fails.
        const auto gain = [&](std::size_t column) {
            return static_cast<double>(after.bytes[column] -
                                       std::min(before.bytes[column], after.bytes[column]));
        };
        double total = 0;
        for (std::size_t tenant = 0; tenant < tenancy_.tenants.size(); ++tenant) {
            total += gain(tenant);
        }
        const std::string time = fmt::format("{:.3f}", (after.time - Time{}).microseconds());
        for (std::size_t column = 0; column < subjects.size(); ++column) {
            if (column < tenancy_.tenants.size() || gain(column) > 0) {
                fmt::format_to(std::back_inserter(text), "{},{},{:.6f},{}\n", time, subjects[column],
                               gain(column) * 8e-9 / (after.time - before.time).seconds(),
                               total > 0 ? fmt::format("{:.4f}", gain(column) * 100 / total) : "");
            }
        }
    }
    return text;
}

}  // namespace spindrift::apps
