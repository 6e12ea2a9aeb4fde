// One workload's figures over all its hosts, and their forms in flows.csv and on the terminal.
#pragma once

#include <set>
#include <span>

#include "apps/traffic/results.hpp"

namespace spindrift::apps {

/// Percentiles are by nearest rank.
struct Spread {
    double mean = 0;
    double p50 = 0;
    double p95 = 0;
    double p99 = 0;
    double p999 = 0;
    double max = 0;
};

/// The slowdowns of the messages that are longer than a quarter of `up_to_bytes`, or of all up to 1 KiB.
struct SizeBand {
    std::uint64_t up_to_bytes = 0;
    std::uint64_t messages = 0;
    double mean = 0;
    double p99 = 0;
};

struct MessageRow {
    workload::MessageRecord message;
    // These three only in a scenario.
    std::uint32_t source_host = 0;
    std::uint32_t destination_host = 0;
    Duration ideal;
};

/// One that only some kinds have. It has no values if the workload did not get far enough.
struct Figure {
    std::string_view name;
    std::vector<double> values;
    bool is_list = false;
};

struct WorkloadReport {
    std::string kind;
    /// Its records have become `rows`.
    workload::Result totals;
    std::vector<MessageRow> rows;
    /// A daemon's own addresses. It knows no host numbers, and no path to take an ideal time from.
    std::vector<wire::IpAddress> own_addresses;

    // Empty if nothing completed, and the last two also for a daemon.
    std::optional<Spread> fct_us;
    std::optional<Spread> slowdown;
    std::vector<SizeBand> slowdown_by_size;

    std::vector<workload::RankRecord> ranks;
    std::vector<Figure> figures;
    /// The figures in words, for the terminal and the page.
    std::string remark;

    // Over the hosts added so far.
    std::uint64_t corrupt_bytes_seen = 0;
    bool lacks_verdict = false;

    bool has_ideal_times() const { return own_addresses.empty(); }

    /// Adds one host's totals, and gives its new rows for the caller to complete.
    std::span<MessageRow> add(const workload::Result& part);

    /// After the last `add`: puts the rows in the order of their posts, and works out the spreads.
    void finish();
};

/// Warns once of each broadcast that went on by unicast.
class FallbackLog {
public:
    void add(const workload::Result& result);

private:
    std::set<std::string> logged_;
};

/// The whole of flows.csv.
std::string flows_csv(std::span<const WorkloadReport> workloads);

/// A row for each workload; nothing if there is none. It leaves out their `totals.errors`.
std::string workload_table(std::span<const WorkloadReport> workloads);

// Cells of such a table.
std::string decimal(std::optional<double> value, int places, double scale = 1);
std::string completed_of_all(const workload::Result& result);
std::string verdict(const workload::Result& result);

}  // namespace spindrift::apps
