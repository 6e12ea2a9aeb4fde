#include "apps/host/policy_keys.hpp"

#include <fmt/core.h>

#include "common/config/text.hpp"

namespace spindrift::apps {
namespace {

/// A rate, or the word that lifts a limit.
struct NewLimit {
    std::optional<Rate> rate;
};

}  // namespace
}  // namespace spindrift::apps

template <>
struct spindrift::config::Format<spindrift::apps::NewLimit> {
    static std::string expected() {
        return "a rate of at least " + spell(rnic::min_rate_limit) + R"(, or "none")";
    }
    static apps::NewLimit read(const Value& value) {
        if (const auto* word = std::get_if<std::string>(&value.scalar);
            word != nullptr && equal_ignoring_case(*word, "none")) {
            return {};
        }
        const Rate rate = Format<Rate>::read(value);
        if (rate < rnic::min_rate_limit) {
            throw BadValue{};
        }
        return {rate};
    }
    static Scalar write(const apps::NewLimit& limit) {
        return limit.rate ? Format<Rate>::write(*limit.rate) : Scalar{std::string{"none"}};
    }
};

namespace spindrift::apps::workload {

static void describe(config::Section& section, PlannedChange& planned) {
    PolicyChange& change = planned.change;
    std::optional<apps::NewLimit> limit;
    if (change.rate_limit || change.lifts_rate_limit) {
        limit = {change.rate_limit};
    }
    section.key("at", planned.at, "When it takes effect.", {.required = true});
    section.key("tenant", change.tenant, "The tenant that it changes.", {.unset = "it changes a workload"});
    section.key("workload", change.workload, "The workload whose QPs it changes.",
                {.unset = "it changes a tenant"});
    section.key("weight", change.weight, "The new weight.",
                {.min = 1, .max = max_weight, .unset = "as before"});
    section.key("rate_limit", limit, "A tenant's new limit.", {.unset = "as before"});
    section.key("latency_sensitive", change.is_latency_sensitive,
                "Whether a workload's small messages go first from now on.", {.unset = "as before"});
    change.rate_limit = limit ? limit->rate : std::nullopt;
    change.lifts_rate_limit = limit && !limit->rate;

    if (change.tenant.has_value() == change.workload.has_value()) {
        section.error("", "expected either `tenant` or `workload`");
    } else if (change.tenant && change.is_latency_sensitive) {
        section.error("latency_sensitive", "a workload can be latency-sensitive, but not a tenant");
    } else if (change.workload && limit) {
        section.error("rate_limit", "a tenant can have a rate limit, but not a workload");
    } else if (!change.weight && !limit && !change.is_latency_sensitive) {
        section.error("", fmt::format("it changes nothing; expected `weight` or `{}`",
                                      change.tenant ? "rate_limit" : "latency_sensitive"));
    }
}

}  // namespace spindrift::apps::workload

namespace spindrift::apps {
namespace {

constexpr std::size_t max_changes = 4096;

void check_name(const std::string& name, std::span<const std::string_view> names, std::string_view table,
                const config::Document& document, config::KeyPath key) {
    constexpr std::size_t most_listed = 8;
    if (std::ranges::find(names, name) != names.end()) {
        return;
    }
    std::string hint = fmt::format("there is no such [{}.NAME]", table);
    if (const auto meant = config::nearest(name, names)) {
        hint = fmt::format("did you mean {}?", config::quote(*meant));
    } else if (!names.empty() && names.size() <= most_listed) {
        hint += ", and it can be " + config::one_of(names);
    }
    document.error(key,
                   fmt::format("expected the name of a {}, got {}; {}", table, config::quote(name), hint));
}

/// A QP knows its workload by a code, so a change would reach both of two names that share one.
void check_label(const workload::PlannedChange& planned, std::span<const std::string_view> workloads,
                 const config::Document& document) {
    const std::string& name = *planned.change.workload;
    const std::uint32_t code = rnic::name_code(name);
    for (const std::string_view other : workloads) {
        if (other != name && rnic::name_code(other) == code) {
            document.error({"change", planned.name, "workload"},
                           fmt::format("on the wire its name looks like that of {}; rename one of them",
                                       config::quote(other)));
        }
    }
}

/// One warning stands for all the tables of a kind that set the key.
template <typename Tables, typename Predicate>
void warn_if_any(const Tables& tables, std::string_view kind, std::string_view key, Predicate is_set,
                 config::Document& document) {
    if (const auto first = std::ranges::find_if(tables, is_set); first != tables.end()) {
        const auto others = std::ranges::count_if(tables, is_set) - 1;
        std::vector<std::string_view> weighted;
        for (const rnic::scheduler::Kind& scheduler : rnic::scheduler::kinds().all()) {
            if (scheduler.weighted_turn != nullptr) {
                weighted.push_back(scheduler.name);
            }
        }
        const std::string warning =
            fmt::format("has no effect{} unless rnic.scheduler = {}",
                        others > 0 ? fmt::format(", like {} more,", others) : "", config::one_of(weighted));
        if (key.empty()) {
            document.warning({kind, first->name}, warning);
        } else {
            document.warning({kind, first->name, key}, warning);
        }
    }
}

void warn_of_unused_weights(std::span<const rnic::TenantSettings> tenants,
                            std::span<const WorkloadKeys> workloads,
                            std::span<const workload::PlannedChange> changes, config::Document& document) {
    const auto is_weighted = [](const auto& table) { return table.weight != 1; };
    const auto is_limited = [](const rnic::TenantSettings& tenant) { return tenant.rate_limit.has_value(); };
    const auto always = [](const workload::PlannedChange& /*change*/) { return true; };
    warn_if_any(tenants, "tenant", "weight", is_weighted, document);
    warn_if_any(tenants, "tenant", "rate_limit", is_limited, document);
    warn_if_any(workloads, "workload", "weight", is_weighted, document);
    warn_if_any(workloads, "workload", "latency_sensitive", &WorkloadKeys::is_latency_sensitive, document);
    warn_if_any(changes, "change", "", always, document);
}

}  // namespace

void describe_policy(config::Section& root, rnic::Settings& settings,
                     std::vector<workload::PlannedChange>& changes) {
    root.tables("tenant", settings.tenants,
                "Workloads that share one part of an RNIC's port. `[tenant.default]` has those that name no "
                "other. See [Scheduling](../explanations/palos.md).",
                rnic::max_tenants);
    root.tables("change", changes, "A change to a tenant or a workload while traffic runs.", max_changes);
}

void check_policy(const rnic::Settings& settings, std::span<const WorkloadKeys> workloads,
                  std::span<const workload::PlannedChange> changes, config::Document& document) {
    rnic::Tenants tenants{{}};
    for (const rnic::TenantSettings& tenant : settings.tenants) {
        if (const rnic::Refusal refusal = tenants.set(tenant)) {
            document.error({"tenant", tenant.name}, *refusal);
        }
    }
    std::vector<std::string_view> tenant_names(tenants.all().size());
    std::ranges::transform(tenants.all(), tenant_names.begin(), &rnic::TenantSettings::name);
    std::vector<std::string_view> workload_names(workloads.size());
    std::ranges::transform(workloads, workload_names.begin(), &WorkloadKeys::name);

    for (const WorkloadKeys& workload : workloads) {
        if (workload.tenant) {
            check_name(*workload.tenant, tenant_names, "tenant", document,
                       {"workload", workload.name, "tenant"});
        }
    }
    for (const workload::PlannedChange& planned : changes) {
        if (const auto& tenant = planned.change.tenant) {
            check_name(*tenant, tenant_names, "tenant", document, {"change", planned.name, "tenant"});
        } else {
            check_name(*planned.change.workload, workload_names, "workload", document,
                       {"change", planned.name, "workload"});
            check_label(planned, workload_names, document);
        }
    }
    if (!settings.is_weighted()) {
        warn_of_unused_weights(settings.tenants, workloads, changes, document);
    }
}

Duration longest_read_wait(const rnic::Settings& settings, Rate line_rate,
                           std::span<const WorkloadKeys> workloads, const WorkloadPlan& plan,
                           std::span<const workload::PlannedChange> changes) {
    struct Claim {
        const WorkloadKeys* keys;
        workload::Profile profile;
    };
    std::vector<Claim> claims;
    for (const WorkloadKeys& keys : workloads) {
        claims.push_back({&keys, plan.profiles[claims.size()]});
    }
    const rnic::Tenants tenants{settings.tenants};
    double qps = 0;
    const auto tenant_of = [&](const Claim& claim) {
        return tenants.find(claim.keys->tenant.value_or("")).value_or(rnic::default_tenant);
    };
    std::map<rnic::TenantId, double> qp_weights;
    for (const Claim& claim : claims) {
        const auto own_qps = static_cast<double>(claim.profile.qps);
        qps += own_qps;
        qp_weights[tenant_of(claim)] += static_cast<double>(claim.keys->weight) * own_qps;
    }
    double tenant_weights = 0;
    for (const auto& [id, sum] : qp_weights) {
        tenant_weights += static_cast<double>(tenants[id].weight);
    }
    double longest = 0;
    for (const Claim& claim : claims) {
        if (claim.profile.op != workload::Op::read) {
            continue;
        }
        if (!settings.is_weighted()) {
            // A packet for each QP, and as much again for headers and for a port that is not always busy.
            longest = line_rate.time_for(std::uint64_t{settings.path_mtu} * 2).seconds() * qps;
            break;
        }
        const std::uint64_t turn =
            rnic::scheduler::kinds()[settings.scheduler].weighted_turn(settings.schemes).count +
            settings.path_mtu;
        const rnic::TenantSettings& tenant = tenants[tenant_of(claim)];
        Rate limit = tenant.rate_limit.value_or(line_rate);
        for (const workload::PlannedChange& planned : changes) {
            limit = planned.change.tenant == tenant.name
                        ? std::min(limit, planned.change.rate_limit.value_or(limit))
                        : limit;
        }
        const double tenant_turn =
            std::max(limit.time_for(turn).seconds(), line_rate.time_for(turn).seconds() * tenant_weights /
                                                         static_cast<double>(tenant.weight));
        longest = std::max(
            longest, tenant_turn * qp_weights[tenant_of(claim)] / static_cast<double>(claim.keys->weight));
    }
    constexpr double most_seconds = 30;
    return microseconds(static_cast<std::int64_t>(std::min(longest, most_seconds) * 1e6));
}

void warn_of_read_wait(const rnic::Settings& settings, Duration wait, config::Document& document) {
    if (wait > settings.ack_timeout) {
        document.warning(
            {"rnic", "ack_timeout"},
            fmt::format("with these QPs, weights and limits a READ's responses can wait {} for their turn, "
                        "so READs will be repeated and may fail; set a longer timeout",
                        config::spell(wait)));
    }
}

}  // namespace spindrift::apps
