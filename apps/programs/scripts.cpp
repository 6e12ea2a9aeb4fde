#include "apps/programs/scripts.hpp"

#include <algorithm>
#include <array>
#include <fstream>

#include <boost/algorithm/string/replace.hpp>
#include <fmt/core.h>

namespace spindrift::apps {
namespace {

namespace fs = std::filesystem;

/// All ranks are on one machine, so each library has to be kept from shared memory and from TCP.
constexpr auto for_libraries = std::to_array<std::string_view>({
    "UCX_TLS=rc_verbs,ud_verbs,self",
    "UCX_WARN_UNUSED_ENV_VARS=n",
    "FI_PROVIDER=verbs",
    "NCCL_P2P_DISABLE=1",
    "NCCL_SHM_DISABLE=1",
    "MPIR_CVAR_NOLOCAL=1",
    "OMPI_MCA_pml=ucx",
    "OMPI_MCA_osc=ucx",
    "OMPI_MCA_btl=self",
    "OMPI_MCA_coll=^sm,han,xhc,hcoll",
    "OMPI_MCA_pml_ucx_tls=any",
    "OMPI_MCA_pml_ucx_devices=any",
    "OMPI_MCA_opal_common_ucx_tls=any",
    "OMPI_MCA_opal_common_ucx_devices=any",
});

constexpr auto for_mpirun = std::to_array<std::string_view>({
    "OMPI_ALLOW_RUN_AS_ROOT=1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
    "OMPI_MCA_rmaps_base_oversubscribe=1",
    "OMPI_MCA_hwloc_base_binding_policy=none",
    "OMPI_MCA_plm_rsh_agent=false",
    "OMPI_MCA_oob_tcp_if_include=lo",
    // It would pass the run's nudges on, and log each.
    "OMPI_MCA_ess_base_forward_signals=none",
    "PRTE_MCA_ess_base_forward_signals=none",
    "PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe",
    "PRTE_MCA_hwloc_default_binding_policy=none",
    "HYDRA_LAUNCHER=fork",
    "HYDRA_IFACE=lo",
});

/// mpirun's own status does not say which rank has failed.
constexpr const char* start_rank = R"(rank=${OMPI_COMM_WORLD_RANK:-${PMI_RANK:-$PMIX_RANK}}
(. "$0.$rank") && exit
status=$?
echo "$rank $status" >> "$0.failed"
exit $status)";

std::string for_shell(std::string_view word) {
    return '\'' + boost::replace_all_copy(std::string{word}, "'", R"('\'')") + '\'';
}

fs::path write_script(const fs::path& file, const fs::path& folder, std::span<const std::string> variables,
                      std::span<const std::string> command, const fs::path& log) {
    fs::create_directories(log.parent_path());
    std::ofstream script{file};
    script << "exec </dev/null >" << for_shell(fs::absolute(log).string()) << " 2>&1\ncd "
           << for_shell(folder.string()) << " || exit\n";
    for (const std::string& variable : variables) {
        script << "export " << for_shell(variable) << '\n';
    }
    script << "exec";
    for (const std::string& word : command) {
        script << ' ' << for_shell(word);
    }
    if (!(script << '\n').flush()) {
        throw std::runtime_error{"cannot write " + file.string()};
    }
    return file;
}

}  // namespace

std::vector<fs::path> write_scripts(const workload::ProgramJob& job,
                                    std::span<const std::vector<std::string>> own, const fs::path& scratch,
                                    const fs::path& logs) {
    const std::string stem = (scratch / std::to_string(job.box)).string();
    std::vector<fs::path> scripts;
    for (std::size_t rank = 0; rank < job.copies.size(); ++rank) {
        std::vector<std::string> variables{for_libraries.begin(), for_libraries.end()};
        variables.insert(variables.end(), own[rank].begin(), own[rank].end());
        for (const std::string& given : job.variables) {
            const std::string name = given.substr(0, given.find('=') + 1);
            const auto ours = std::ranges::find_if(
                variables, [&](const std::string& each) { return each.starts_with(name); });
            // These are lists, and the program cannot run without our part of them.
            const bool is_list = name == "LD_PRELOAD=" || name == "ASAN_OPTIONS=";
            variables.push_back(is_list && ours != variables.end() ? given + ':' + ours->substr(name.size())
                                                                   : given);
        }
        scripts.push_back(write_script(fmt::format("{}.{}", stem, rank), job.folder, variables,
                                       job.copies[rank].command, logs / job.log_of(rank)));
    }
    if (job.mpirun.empty()) {
        return scripts;
    }
    // Open MPI cuts the path at the comma, and at its end deletes the folder that has what is left as its
    // name.
    if (stem.find(',') != std::string::npos) {
        throw std::runtime_error{fmt::format(
            "an MPI job cannot run in {}, whose path has a comma; set SPINDRIFT_RUN_DIR to another folder",
            scratch.parent_path().string())};
    }
    std::vector<std::string> command = job.mpirun;
    command.insert(command.end(),
                   {"-n", std::to_string(job.copies.size()), "/bin/sh", "-c", start_rank, stem});
    // Jobs that share Open MPI's default folder race to make and remove it, and one that is killed leaves it.
    std::vector<std::string> variables{"OMPI_MCA_orte_tmpdir_base=" + stem + ".mpi",
                                       "PRTE_MCA_prte_tmpdir_base=" + stem + ".mpi"};
    variables.insert(variables.end(), for_mpirun.begin(), for_mpirun.end());
    return {write_script(stem, job.folder, variables, command, logs / job.log_of_mpirun())};
}

std::optional<FailedRank> first_failed_rank(const workload::ProgramJob& job, const fs::path& scratch) {
    FailedRank first;
    std::ifstream file{scratch / fmt::format("{}.failed", job.box)};
    return file >> first.rank >> first.status ? std::optional{first} : std::nullopt;
}

}  // namespace spindrift::apps
