// Which workloads each tenant has, and their figures taken together.
#pragma once

#include "apps/workload/report.hpp"
#include "rnic_emu/api/share.hpp"

namespace spindrift::rnic {
struct Settings;
}

namespace spindrift::apps {

struct WorkloadKeys;

/// All empty for a run that has neither tenants nor a scheduler that knows of them.
struct Tenancy {
    struct Member {
        std::string workload;
        /// An index into `tenants`.
        std::size_t tenant = 0;
    };

    /// Those of the config, and the default one if a workload is in it.
    std::vector<rnic::TenantSettings> tenants;
    /// In the order of the workloads.
    std::vector<Member> members;

    /// After `check_policy`.
    static Tenancy of(const rnic::Settings& settings, std::span<const WorkloadKeys> workloads);
};

struct TenantReport {
    /// As the run began.
    rnic::TenantSettings settings;
    std::vector<std::string> workloads;
    /// What its workloads' goodputs are taken from.
    std::uint64_t measured_bytes = 0;
    /// For how long any of them was being measured.
    Duration active;
    /// Of all tenants' `measured_bytes`, if there are any.
    std::optional<double> share;

    std::optional<double> goodput_gbps() const;
};

std::vector<TenantReport> tenant_reports(const Tenancy& tenancy, std::span<const WorkloadReport> workloads);

/// Nothing if there is only the default tenant.
std::string tenant_table(std::span<const TenantReport> tenants);

}  // namespace spindrift::apps
