#include "apps/programs/programs.hpp"

#include <cmath>
#include <cstring>
#include <fstream>
#include <thread>

#include <fmt/core.h>
#include <sys/wait.h>

#include "apps/cli/command.hpp"
#include "apps/host/verbs_environment.hpp"
#include "apps/programs/scripts.hpp"
#include "common/config/text.hpp"
#include "rnic_emu/verbs/protocol.hpp"

namespace spindrift::apps {
namespace {

namespace fs = std::filesystem;
namespace variable = rnic::verbs::variable;
using namespace std::chrono_literals;

std::vector<wire::IpAddress> addresses_of(std::span<const Station> stations) {
    std::vector<wire::IpAddress> addresses(stations.size());
    std::ranges::transform(stations, addresses.begin(), &Station::address);
    return addresses;
}

std::string last_words(const fs::path& log) {
    constexpr std::streamoff tail = 4096;
    std::ifstream file{log, std::ios::ate};
    file.seekg(std::max<std::streamoff>(file.tellg() - tail, 0));
    std::string last;
    for (std::string line; std::getline(file, line);) {
        last = line.find_first_not_of("- \t") != std::string::npos ? line.substr(0, 200) : last;
    }
    return last.empty() ? "" : ", which ends: " + config::printable(last);
}

std::string how_it_ended(int status) {
    if (WIFEXITED(status)) {
        return fmt::format("ended with status {}", WEXITSTATUS(status));
    }
    const char* name = sigabbrev_np(WTERMSIG(status));
    return fmt::format("was killed by SIG{}", name != nullptr ? name : "RT");
}

int wait_status_of(int shells) {
    return shells > 128 && shells < 128 + NSIG ? W_EXITCODE(0, shells - 128) : W_EXITCODE(shells, 0);
}

}  // namespace

Programs::Programs(Driver& driver, std::vector<Station> stations, Setup setup)
    : driver_(driver),
      stations_(std::move(stations)),
      setup_(std::move(setup)),
      scratch_(prepare_node_file(fmt::format("scripts-{}", getpid()), "")),
      network_(addresses_of(stations_)) {
    for (const Station& station : stations_) {
        station.access->prepare_for_programs();
    }
    fs::create_directory(scratch_);
    if (!setup_.is_live) {
        lockstep_ = std::make_unique<Lockstep>(driver_, stations_, tasks_, scratch_ / "clock");
    }
}

Programs::~Programs() {
    tasks_.end_all();
    std::error_code ignored;
    fs::remove_all(scratch_, ignored);
}

void Programs::launch(const workload::ProgramJob& job, std::shared_ptr<workload::ProgramOutcome> outcome) {
    const std::scoped_lock lock{queue_lock_};
    queued_.push_back({&job, std::move(outcome)});
    has_queued_ = true;
}

void Programs::run_until(Time end) {
    do {
        start_queued();
        if (!lockstep_) {
            driver_.run_until(std::min(end, driver_.now() + milliseconds(2)));
        } else if (running_.empty()) {
            lockstep_->run_alone(end, has_queued_);
        } else if (!lockstep_->step(end, has_queued_, [this] { reap(); })) {
            fail_all(
                "every program waited, and nothing could wake one, or none made RDMA for an hour; a server "
                "that is not meant to end needs background = true");
        }
        if (!lockstep_) {
            reap();
        }
    } while (driver_.now() < end && (stop_signal() == 0 || running_.empty()));
}

void Programs::start_queued() {
    if (!has_queued_) {
        return;
    }
    std::unique_lock lock{queue_lock_};
    std::vector<Job> jobs = std::exchange(queued_, {});
    has_queued_ = false;
    lock.unlock();
    std::ranges::sort(jobs, {}, [](const Job& job) { return job.keys->box; });
    for (Job& job : jobs) {
        // So a server listens before its client asks. Under the live clock one that polls never rests.
        if (lockstep_) {
            lockstep_->settle();
        }
        for (auto waited = 0ms, rested = 0ms; !lockstep_ && !running_.empty() && rested < 20ms && waited < 1s;
             waited += 1ms) {
            rested = tasks_.are_at_rest() ? rested + 1ms : 0ms;
            std::this_thread::sleep_for(1ms);
        }
        if (failure_.empty()) {
            start(std::move(job));
        } else {
            job.errors.push_back("it did not begin, because " + failure_);
            conclude(job, true);
        }
    }
}

void Programs::start(Job job) {
    std::vector<std::vector<std::string>> own;
    for (const workload::ProgramJob::Copy& copy : job.keys->copies) {
        const Station& station = station_of(copy.host);
        std::vector<std::string>& all =
            own.emplace_back(verbs_variables(station.access->node(), lockstep_ != nullptr));
        const auto set = [&](std::string_view name, const auto& value) {
            all.push_back(fmt::format("{}={}", name, value));
        };
        driver_.call(station.node, [&](Time) { station.access->server().usage(job.keys->box); });
        set(variable::address, to_string(station.address));
        set(variable::program, job.keys->box);
        set(variable::seed, derive_seed(setup_.seed, fmt::format("{}.{}", job.keys->name, own.size())) >> 1);
        if (lockstep_) {
            set(variable::clock_page, (scratch_ / "clock").string());
            set(variable::clock_host, &station - stations_.data());
            set(variable::cpu_scale, std::llround(job.keys->cpu_scale * 1e6));
        }
    }
    for (const fs::path& script : write_scripts(*job.keys, own, scratch_, setup_.logs)) {
        job.children.push_back(network_.spawn(script));
    }
    running_.push_back(std::move(job));
    if (lockstep_) {
        lockstep_->note_new_programs();
    }
}

void Programs::reap() {
    for (auto job = running_.begin(); job != running_.end();) {
        reap(*job);
        if (!job->errors.empty()) {
            fail_all(config::quote(job->keys->name) + " failed");
            return;
        }
        if (std::ranges::count(job->children, 0) == std::ssize(job->children)) {
            const std::string name = job->keys->name;
            const bool has_succeeded = conclude(*job, false);
            job = running_.erase(job);
            if (!has_succeeded) {
                fail_all(config::quote(name) + " failed");
                return;
            }
        } else {
            ++job;
        }
    }
}

void Programs::reap(Job& job) const {
    for (std::size_t rank = 0; rank < job.children.size(); ++rank) {
        int status = 0;
        if (job.children[rank] == 0 || waitpid(job.children[rank], &status, WNOHANG) <= 0) {
            continue;
        }
        job.children[rank] = 0;
        if (status == 0) {
            continue;
        }
        const auto failed = first_failed_rank(*job.keys, scratch_);
        if (failed || job.keys->mpirun.empty()) {
            const std::size_t named = failed ? failed->rank : rank;
            const std::string log = job.keys->log_of(named);
            workload::add_error(
                job.errors, fmt::format("rank {} {}; see {}{}", named,
                                        how_it_ended(failed ? wait_status_of(failed->status) : status), log,
                                        last_words(setup_.logs / log)));
        } else {
            workload::add_error(job.errors, fmt::format("mpirun {}; see {} and the ranks' logs",
                                                        how_it_ended(status), job.keys->log_of_mpirun()));
        }
    }
}

/// Their peers would wait for them for ever.
void Programs::fail_all(const std::string& why) {
    failure_ = why;
    for (Job& job : running_) {
        reap(job);
        const bool has_ended = std::ranges::count(job.children, 0) == std::ssize(job.children);
        if (job.errors.empty() && !job.keys->is_in_background && !has_ended) {
            job.errors.push_back("it was ended, because " + why);
        }
    }
    end_all();
}

void Programs::end_all() {
    tasks_.end_all();
    for (Job& job : std::exchange(running_, {})) {
        for (const pid_t child : job.children) {
            if (child != 0) {
                waitpid(child, nullptr, WNOHANG);
            }
        }
        conclude(job, true);
    }
}

bool Programs::conclude(Job& job, bool is_cut_short) {
    workload::ProgramOutcome outcome{.errors = std::move(job.errors)};
    bool has_crossed = false;
    for (const workload::ProgramJob::Copy& copy : job.keys->copies) {
        driver_.call(copy.host, [&](Time now) {
            rnic::verbs::Server& server = station_of(copy.host).access->server();
            if (!lockstep_ || is_cut_short) {
                server.serve(now, true);
            }
            const rnic::verbs::Usage usage = server.usage(job.keys->box);
            outcome.messages += usage.messages;
            outcome.bytes += usage.bytes;
            has_crossed |= usage.has_crossed;
        });
    }
    if (!has_crossed && job.keys->needs_traffic && !is_cut_short) {
        outcome.errors.emplace_back(
            "none of its traffic crossed the fabric: it made no RDMA to another host, or took shared memory "
            "or TCP instead; if that is meant, set needs_traffic = false");
    }
    const bool has_succeeded = outcome.errors.empty();
    const Station& first = station_of(job.keys->copies.front().host);
    driver_.call(first.node, [&](Time now) {
        *job.outcome = std::move(outcome);
        first.host->receive_letter(now, {now, job.keys->box});
    });
    return has_succeeded;
}

}  // namespace spindrift::apps
