#include "apps/workload/kinds/program.hpp"

#include <charconv>

#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/split.hpp>
#include <fmt/core.h>
#include <unistd.h>

#include "apps/graph/job.hpp"
#include "rnic_emu/verbs/protocol.hpp"

namespace spindrift::apps::workload {
namespace {

namespace fs = std::filesystem;

class Programs final : public Workload {
public:
    Programs(const Context& context, std::shared_ptr<const ProgramJob> job)
        : Workload(context, false), launcher_(*context.launcher), job_(std::move(job)) {
        mailbox_.read(context.box, [this](const Letter& /*ended*/) {
            totals_.last_completion = now();
            finish();
        });
        set_deadline(start_);
    }

    void advance() override {
        totals_.last_completion = *(totals_.first_post = now());
        launcher_.launch(*job_, outcome_);
        if (job_->is_in_background) {
            finish();
        }
    }

    void stop() override {
        totals_.is_partial |= !is_finished();
        finish();
    }

    Progress progress() const override { return {outcome_->messages, 0, outcome_->bytes}; }

private:
    void complete(Result& result, Detail /*detail*/) const override {
        result.messages = result.completed = outcome_->messages;
        result.bytes = outcome_->bytes;
        result.errors.insert(result.errors.end(), outcome_->errors.begin(), outcome_->errors.end());
    }

    Launcher& launcher_;
    std::shared_ptr<const ProgramJob> job_;
    std::shared_ptr<ProgramOutcome> outcome_ = std::make_shared<ProgramOutcome>();
};

struct ProgramSettings {
    std::shared_ptr<const ProgramJob> job;

    std::unique_ptr<Workload> start(const Workload::Context& context) const {
        return std::make_unique<Programs>(context, job);
    }
    static Profile profile() { return {.is_counted = false}; }
    void list_loads(const LoadSink& /*offer*/) const {}
};

/// Other braces stay as they are, since scripts have many.
std::string filled_in(std::string word, std::size_t rank, std::size_t size, const ScenarioSite& site) {
    constexpr std::string_view opening = "{host";
    boost::replace_all(word, "{rank}", std::to_string(rank));
    boost::replace_all(word, "{size}", std::to_string(size));
    for (std::size_t at = word.find(opening); at != std::string::npos; at = word.find(opening, at + 1)) {
        std::uint64_t number = 0;
        const auto [end, error] =
            std::from_chars(word.data() + at + opening.size(), word.data() + word.size(), number);
        if (error == std::errc{} && *end == '}') {
            if (const std::string problem = site.host_problem(number, false); !problem.empty()) {
                site.refuse("command", problem);
            }
            word.replace(at, end + 1 - word.data() - at,
                         to_string(site.hosts[site.host_numbered(number)].address));
        }
    }
    return word;
}

fs::path find_program(const std::string& name, const fs::path& folder, std::string_view key,
                      const ScenarioSite& site) {
    const char* path = std::getenv("PATH");
    std::vector<std::string> places{""};
    const bool is_searched = name.find('/') == std::string::npos;
    if (is_searched) {
        boost::split(places, std::string{path != nullptr ? path : ""},
                     [](char letter) { return letter == ':'; });
    }
    for (const std::string& place : places) {
        const fs::path file = folder / place / name;
        if (std::error_code ignored; fs::is_regular_file(file, ignored) && access(file.c_str(), X_OK) == 0) {
            return file;
        }
    }
    site.refuse(key, fmt::format("there is no program {} in {}", config::quote(name),
                                 is_searched ? "PATH" : config::quote(folder.string())));
}

/// The tenant's keys, as `spindrift exec` hands them on, and then the user's own.
std::vector<std::string> variables_of(const ProgramKind& keys, const ScenarioSite& site) {
    namespace variable = rnic::verbs::variable;
    const WorkloadKeys& shared = site.workload();
    std::vector<std::string> all{
        fmt::format("{}={}", variable::tenant, shared.tenant.value_or("")),
        fmt::format("{}={}", variable::weight, shared.weight),
        fmt::format("{}={:d}", variable::latency_sensitive, shared.is_latency_sensitive)};
    for (const std::string& given : keys.env) {
        const std::size_t end =
            given.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
        if (end == 0 || end == std::string::npos || given[end] != '=' || std::isdigit(given[0]) != 0) {
            site.refuse("env", fmt::format("expected NAME=VALUE, got {}", config::quote(given)));
        }
        all.push_back(given);
    }
    return all;
}

}  // namespace

void ProgramKind::describe(config::Section& section) {
    section.key("command", command,
                "The program and its arguments. `{hostN}` becomes that host's address, `{rank}` the number "
                "of this copy and `{size}` their count.",
                {.required = true});
    section.key("hosts", hosts, hosts_help, {.unset = "the hosts in their order"});
    section.key("mpi", mpi, "The copies are the ranks of one MPI job.");
    section.key("mpirun", mpirun, "What starts that job, with any options of your own.");
    section.key("env", env, "Its further variables, each as `NAME=VALUE`.", {.unset = "none"});
    // So that a result's config.toml, which lies elsewhere, runs the same.
    folder = folder ? folder : section.directory();
    section.key("folder", folder, "Where it runs.", {.unset = "the scenario's folder"});
    section.key("background", background,
                "The run does not wait for it, and ends it. For a server that never exits.");
    section.key("needs_traffic", needs_traffic, "It fails if none of its RDMA crosses the fabric.");
    section.key("cpu_scale", cpu_scale,
                "Under the virtual clock, the time that a second of its CPU time takes, in seconds.",
                {.min = 0.0, .max = 1000.0});
    if (mpirun.empty()) {
        section.error("mpirun", "it cannot be empty");
    }
    if (!mpi) {
        section.no_effect("mpirun", "unless mpi = true");
    }
}

void ProgramKind::plan(ScenarioSite& site) const {
    const std::string& own = site.workload().name;
    if (own.find_first_of({'.', '/', '\0'}) != std::string::npos) {
        site.refuse("", "its name is that of a folder for its logs, so it cannot have a dot or a slash");
    }
    if (site.workload().traffic_class) {
        site.warn("class", "has no effect: a program sets its own traffic class");
    }
    const std::vector<std::uint32_t> places = graph::Placement{hosts}.of(site, std::nullopt);
    if (places.size() > ProgramJob::max_hosts) {
        site.refuse("hosts", fmt::format("it would have {} copies; the most is {}", places.size(),
                                         ProgramJob::max_hosts));
    }
    const auto job = std::make_shared<ProgramJob>(ProgramJob{own,
                                                             site.index() + 1,
                                                             {},
                                                             mpi ? mpirun : std::vector<std::string>{},
                                                             variables_of(*this, site),
                                                             *folder,
                                                             cpu_scale,
                                                             needs_traffic,
                                                             background});
    if (std::error_code ignored; !fs::is_directory(job->folder, ignored)) {
        site.refuse("folder", "there is no such folder");
    }
    for (const std::uint32_t host : places) {
        ProgramJob::Copy copy{host};
        for (const std::string& word : command) {
            copy.command.push_back(filled_in(word, job->copies.size(), places.size(), site));
        }
        job->copies.push_back(std::move(copy));
    }
    site.reads(find_program(job->copies.front().command.front(), job->folder, "command", site));
    if (mpi) {
        find_program(mpirun.front(), job->folder, "mpi", site);
    }
    site.runs(job);
    site.conclude_with([job](WorkloadReport& report) {
        report.remark =
            "its output is in " + job->log_of(0) + (job->copies.size() > 1 ? " and beside it" : "");
    });
    site.give(places.front(), ProgramSettings{job});
}

}  // namespace spindrift::apps::workload
