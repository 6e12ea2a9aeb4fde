// Other people's programs as a workload: what to start, and who does.
#pragma once

#include <filesystem>
#include <memory>

#include "apps/traffic/results.hpp"

namespace spindrift::apps::workload {

struct ProgramJob {
    static constexpr std::size_t max_hosts = 1024;

    struct Copy {
        /// An index among the scenario's hosts.
        std::uint32_t host;
        std::vector<std::string> command;
    };

    std::string name;
    /// Of its workload, which is on the host of its first copy.
    std::uint32_t box = 0;
    /// By rank.
    std::vector<Copy> copies;
    /// Empty unless they are the ranks of an MPI job.
    std::vector<std::string> mpirun;
    /// Each is NAME=VALUE.
    std::vector<std::string> variables;
    std::filesystem::path folder;
    double cpu_scale = 0;
    bool needs_traffic = true;
    bool is_in_background = false;

    std::string log_of(std::size_t rank) const { return name + '/' + std::to_string(rank) + ".log"; }
    std::string log_of_mpirun() const { return name + "/mpirun.log"; }
    std::vector<std::string> logs() const {
        std::vector<std::string> all(mpirun.empty() ? 0 : 1, log_of_mpirun());
        for (std::size_t rank = 0; rank < copies.size(); ++rank) {
            all.push_back(log_of(rank));
        }
        return all;
    }
};

struct ProgramOutcome {
    /// The sends that have completed, and their payload.
    std::uint64_t messages = 0;
    std::uint64_t bytes = 0;
    std::vector<std::string> errors;
};

class Launcher {
public:
    virtual ~Launcher() = default;

    /// From any engine's call. When the programs have ended, the outcome is filled in on that engine's
    /// thread, and the job's box gets a letter.
    virtual void launch(const ProgramJob& job, std::shared_ptr<ProgramOutcome> outcome) = 0;
};

}  // namespace spindrift::apps::workload
