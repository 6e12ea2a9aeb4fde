#include "apps/workload/kinds/trace/kind.hpp"

#include <numeric>

#include <fmt/core.h>

#include "apps/workload/kinds/trace/aicb.hpp"
#include "apps/workload/kinds/trace/chakra.hpp"
#include "common/config/text.hpp"

namespace spindrift::apps::workload {
namespace {

using namespace graph;

/// A time holds little more.
void check_compute(const ScenarioSite& site, double seconds) {
    if (seconds > 300 * 86400.0) {
        site.refuse("file", "it computes for more than 300 days in all");
    }
}

void report(ScenarioSite& site, const TraceKind& keys, const std::string& content,
            std::span<const std::string> passed_over) {
    site.document.remarks().notes.push_back(fmt::format(
        "{}: read as {}: {}", config::printable(keys.file.string()), config::quote(keys.format), content));
    for (const std::string& sentence : passed_over) {
        site.warn("file", sentence);
    }
}

Trace load(const TraceKind& keys, ScenarioSite& site) {
    if (keys.format == "chakra") {
        const std::vector<std::filesystem::path> files = chakra_files(keys.file);
        std::ranges::for_each(files, [&](const auto& file) { site.reads(file); });
        ProcessGroups groups;
        if (keys.groups_file) {
            site.reads(*keys.groups_file);
            groups = read_process_groups(read_unpacked(*keys.groups_file), *keys.groups_file);
        }
        return read_chakra(files, std::move(groups));
    }
    site.reads(keys.file);
    if (keys.format == "goal") {
        return read_goal(read_unpacked(keys.file), keys.file);
    }
    static const std::map<std::string, double> units{{"us", 1e-6}, {"ns", 1e-9}, {"ps", 1e-12}};
    return read_connection_matrix(config::TextLines::from_text(read_unpacked(keys.file), keys.file),
                                  units.at(keys.time_unit));
}

void plan_graphs(const TraceKind& keys, ScenarioSite& site) {
    struct Replay {
        Trace trace;
        std::vector<Group> groups;
        Tuning tuning;
    };
    const auto all = std::make_shared<Replay>(Replay{load(keys, site), {}, keys.tuning.fitted_to(site)});
    Job job{
        .hosts = keys.placement.of(site, all->trace.ranks.size()),
        .program =
            [all](Rank& rank) { return walk(rank, all->trace.ranks[rank.id()], all->groups, all->tuning); },
        .has_wildcards = all->trace.has_wildcards,
        .has_timeline = true};
    for (const std::vector<RankId>& members : all->trace.groups) {
        all->groups.emplace_back(members, job.hosts, site.gpus_per_server(), all->groups.size());
    }
    std::size_t nodes = 0;
    double seconds = 0;
    for (const Dag& dag : all->trace.ranks) {
        nodes += dag.nodes.size();
        for (const Node& node : dag.nodes) {
            seconds += node.kind == Node::Kind::compute ? node.length.seconds() : 0;
        }
    }
    check_compute(site, seconds);
    report(site, keys,
           fmt::format("{} rank{}, {} nodes", job.hosts.size(), job.hosts.size() == 1 ? "" : "s", nodes),
           all->trace.passed_over);
    plan_job(site, std::move(job));
}

/// As in SimAI, the fabric says how many GPUs there are, and so how many copies of the model.
void plan_aicb(const TraceKind& keys, ScenarioSite& site) {
    site.reads(keys.file);
    const auto job = std::make_shared<AicbJob>(
        AicbJob{read_aicb(config::TextLines::from_text(read_unpacked(keys.file), keys.file)),
                {},
                keys.tuning.fitted_to(site),
                keys.iterations});
    AicbModel& model = job->model;
    const std::size_t room = keys.placement.of(site, std::nullopt).size();
    const std::size_t wanted =
        keys.placement.hosts.empty() ? std::min<std::size_t>(room, model.gpus.value_or(room)) : room;
    const auto dp = static_cast<std::uint32_t>(std::max<std::size_t>(wanted / model.tp, 1));
    const std::uint32_t ep = std::gcd(model.ep, dp);
    std::vector<std::uint32_t> hosts = keys.placement.of(site, std::uint64_t{dp} * model.tp);
    if (model.gpus.value_or(hosts.size()) != hosts.size() || ep != model.ep) {
        model.passed_over.push_back(
            fmt::format("it was made for {} GPUs with ep {}, and runs on {} with ep {}",
                        model.gpus.value_or(hosts.size()), model.ep, hosts.size(), ep));
    }
    constexpr double most_rows = 2e7;
    if (static_cast<double>(model.rows.size() * hosts.size()) * keys.iterations > most_rows) {
        site.refuse("",
                    fmt::format("it is too long: rows x ranks x iterations is at most {:.0f}", most_rows));
    }
    double seconds = 0;
    for (const AicbModel::Row& row : model.rows) {
        seconds +=
            (row.forward.compute + row.input_gradient.compute + row.weight_gradient.compute + row.update)
                .seconds();
    }
    check_compute(site, seconds * keys.iterations);
    job->layout = {hosts, site.gpus_per_server(), model.tp, dp, ep};
    report(site, keys,
           fmt::format("{} rows, on {} ranks with tp {} and dp {}", model.rows.size(), hosts.size(), model.tp,
                       dp),
           model.passed_over);
    plan_job(site, {.hosts = std::move(hosts),
                    .program = [job](Rank& rank) { return replay(rank, *job); },
                    .has_timeline = true});
}

}  // namespace

void TraceKind::describe(config::Section& section) {
    section.key("file", file, file_help, {.required = true});
    section.key("format", format, format_help,
                {.required = true, .choices = {"goal", "chakra", "htsim", "aicb"}});
    section.key("groups_file", groups_file,
                R"(For Chakra: JSON with the ranks of each process group, as in `{"1": [0, 1]}`.)",
                {.unset = "the trace has them"});
    section.key("time_unit", time_unit, "For htsim: what its start times count. `htsim_ndp` has picoseconds.",
                {.choices = {"us", "ns", "ps"}});
    section.key("iterations", iterations, iterations_help, {.min = 1, .max = 10'000});
    tuning.describe(section);
    placement.describe(section);
    for (const auto& [key, own] :
         {std::pair{"groups_file", "chakra"}, {"time_unit", "htsim"}, {"iterations", "aicb"}}) {
        if (format != own) {
            section.no_effect(key, fmt::format("unless format = {}", config::quote(own)));
        }
    }
    for (const std::string_view key : {"algorithm", "qps", "chunk"}) {
        if (format == "goal" || format == "htsim") {
            section.no_effect(key, "in a format without collectives");
        }
    }
}

void TraceKind::plan(ScenarioSite& site) const {
    format == "aicb" ? plan_aicb(*this, site) : plan_graphs(*this, site);
}

}  // namespace spindrift::apps::workload
