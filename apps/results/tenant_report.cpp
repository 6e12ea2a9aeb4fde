#include "apps/results/tenant_report.hpp"

#include "apps/cli/table.hpp"
#include "apps/workload/keys.hpp"
#include "rnic_emu/config/settings.hpp"

namespace spindrift::apps {
namespace {

using Span = std::pair<Time, Time>;

Duration length_of_union(std::vector<Span>& spans) {
    std::ranges::sort(spans);
    Duration length;
    Time covered_until;
    for (const auto& [begin, end] : spans) {
        length += std::max(end, covered_until) - std::max(begin, covered_until);
        covered_until = std::max(end, covered_until);
    }
    return length;
}

}  // namespace

Tenancy Tenancy::of(const rnic::Settings& settings, std::span<const WorkloadKeys> workloads) {
    if (settings.tenants.empty() && !settings.is_weighted()) {
        return {};
    }
    Tenancy tenancy{.tenants = settings.tenants};
    for (const WorkloadKeys& workload : workloads) {
        const std::string name = workload.tenant.value_or(std::string{rnic::default_tenant_name});
        const auto found = std::ranges::find(tenancy.tenants, name, &rnic::TenantSettings::name);
        tenancy.members.push_back({workload.name, static_cast<std::size_t>(found - tenancy.tenants.begin())});
        if (found == tenancy.tenants.end()) {
            tenancy.tenants.push_back({name});
        }
    }
    return tenancy;
}

std::optional<double> TenantReport::goodput_gbps() const {
    return active > Duration{} ? std::optional{static_cast<double>(measured_bytes) * 8e-9 / active.seconds()}
                               : std::nullopt;
}

std::vector<TenantReport> tenant_reports(const Tenancy& tenancy, std::span<const WorkloadReport> workloads) {
    std::vector<TenantReport> reports(tenancy.tenants.size());
    std::vector<std::vector<Span>> spans(reports.size());
    std::uint64_t all_bytes = 0;
    for (std::size_t index = 0; index < tenancy.members.size(); ++index) {
        const auto& [name, tenant] = tenancy.members[index];
        const workload::Result& totals = workloads[index].totals;
        reports[tenant].workloads.push_back(name);
        if (totals.first_post && totals.goodput_gbps()) {
            const std::uint64_t bytes = totals.window ? totals.window->bytes : totals.bytes;
            spans[tenant].emplace_back(*totals.first_post, totals.window
                                                               ? *totals.first_post + totals.window->length
                                                               : totals.last_completion);
            reports[tenant].measured_bytes += bytes;
            all_bytes += bytes;
        }
    }
    for (std::size_t index = 0; index < reports.size(); ++index) {
        TenantReport& report = reports[index];
        report.settings = tenancy.tenants[index];
        report.active = length_of_union(spans[index]);
        if (all_bytes > 0) {
            report.share = static_cast<double>(report.measured_bytes) / static_cast<double>(all_bytes);
        }
    }
    return reports;
}

std::string tenant_table(std::span<const TenantReport> tenants) {
    if (std::ranges::all_of(tenants, [](const TenantReport& tenant) {
            return tenant.settings.name == rnic::default_tenant_name;
        })) {
        return {};
    }
    std::vector<Row> rows{{"tenant", "weight", "limit Gb/s", "workloads", "Gb/s", "% of bytes"}};
    for (const TenantReport& tenant : tenants) {
        const auto& limit = tenant.settings.rate_limit;
        rows.push_back({tenant.settings.name, std::to_string(tenant.settings.weight),
                        limit ? decimal(static_cast<double>(limit->bits_per_second), 3, 1e-9) : "-",
                        std::to_string(tenant.workloads.size()), decimal(tenant.goodput_gbps(), 3),
                        decimal(tenant.share, 2, 100)});
    }
    return format_table(rows);
}

}  // namespace spindrift::apps
