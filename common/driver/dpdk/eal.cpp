#include "common/driver/dpdk/eal.hpp"

#include <algorithm>
#include <mutex>
#include <utility>

#include <fmt/format.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_launch.h>
#include <rte_lcore.h>
#include <rte_log.h>
#include <unistd.h>

namespace spindrift::dpdk {
namespace {

/// Any of DPDK's threads may log, so this is shared. It is never destroyed, as they outlive `main`.
struct Complaints {
    static constexpr std::size_t max_lines = 3;

    std::mutex mutex;
    std::vector<std::string> lines;

    static Complaints& instance() {
        static auto* const complaints = new Complaints;
        return *complaints;
    }

    /// The first lines name the cause, and later ones only its consequences.
    static ssize_t write(void* /*cookie*/, const char* text, std::size_t size) {
        std::string line{text, size};
        std::ranges::replace_if(line, [](unsigned char letter) { return letter < ' '; }, ' ');
        line.erase(line.find_last_not_of(" .") + 1);
        // Drop a prefix such as "EAL: " or "open_single_rx_pcap(): ".
        if (const std::size_t colon = line.find(": "); colon != std::string::npos && line.find(' ') > colon) {
            line.erase(0, colon + 2);
        }
        const std::scoped_lock lock{instance().mutex};
        if (rte_log_cur_msg_loglevel() <= static_cast<int>(RTE_LOG_ERR) && !line.empty() &&
            instance().lines.size() < max_lines) {
            instance().lines.push_back(std::move(line));
        }
        return static_cast<ssize_t>(size);
    }
};

bool user_gave(const Settings& settings, std::initializer_list<std::string_view> options) {
    return std::ranges::any_of(settings.eal_arguments, [&](std::string_view argument) {
        return std::ranges::any_of(options, [&](std::string_view option) {
            // A short option may have its value attached, and a long one may have "=VALUE".
            return option.size() == 2 ? argument.starts_with(option)
                                      : argument.substr(0, argument.find('=')) == option;
        });
    });
}

bool has_driver(std::span<const DeviceSettings> devices, Pmd driver) {
    return std::ranges::any_of(devices,
                               [&](const DeviceSettings& device) { return device.spec.driver() == driver; });
}

/// The EAL prints its usage on standard output, which is for results.
int init_with_output_on_stderr(std::vector<char*>& argv) {
    std::fflush(stdout);
    const int output = dup(STDOUT_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    const int result = rte_eal_init(static_cast<int>(argv.size() - 1), argv.data());
    std::fflush(stdout);
    dup2(output, STDOUT_FILENO);
    close(output);
    return result;
}

}  // namespace

bool uses_hugepages(const Settings& settings, std::span<const DeviceSettings> devices) {
    if (user_gave(settings, {"--no-huge"})) {
        return false;
    }
    return user_gave(settings,
                     {"--in-memory", "--huge-dir", "--huge-unlink", "--socket-mem", "--numa-mem"}) ||
           settings.hugepages.value_or(has_driver(devices, Pmd::pci));
}

std::vector<std::string> eal_arguments(const Settings& settings, std::span<const DeviceSettings> devices,
                                       const Cpus& allowed, Bytes memory) {
    std::vector<std::string> arguments{"spindrift"};
    const auto add_unless = [&](std::initializer_list<std::string_view> given, std::string argument) {
        if (!user_gave(settings, given)) {
            arguments.push_back(std::move(argument));
        }
    };

    Cpus spare = allowed;
    std::erase_if(spare, [&](std::uint16_t cpu) { return std::ranges::count(settings.lcores, cpu) > 0; });
    add_unless({"-l", "-c", "--lcores"},
               fmt::format("--lcores=0@({})", fmt::join(spare.empty() ? allowed : spare, ",")));
    if (settings.telemetry_prefix.empty()) {
        add_unless({"--telemetry", "--no-telemetry"}, "--no-telemetry");
    } else {
        add_unless({"--file-prefix", "--no-telemetry"}, "--file-prefix=" + settings.telemetry_prefix);
    }

    // With no files of its own in the runtime or hugepage directories, any number of daemons can run at once.
    if (uses_hugepages(settings, devices)) {
        add_unless({"--in-memory", "--huge-dir", "--huge-unlink", "--file-prefix", "--legacy-mem"},
                   "--in-memory");
        if (has_driver(devices, Pmd::virtio_user)) {
            // vhost-user can share only eight files.
            add_unless({"--single-file-segments"}, "--single-file-segments");
        }
    } else {
        add_unless({"--no-huge"}, "--no-huge");
        add_unless({"--no-shconf"}, "--no-shconf");
        add_unless({"-m"}, fmt::format("-m{}", (memory.count >> 20) + 1));
    }

    for (const DeviceSettings& device : devices) {
        if (device.spec.driver() == Pmd::pci) {
            add_unless({"-b", "--block"}, "--allow=" + device.spec.text());
        }
    }
    if (!has_driver(devices, Pmd::pci)) {
        add_unless({"--no-pci", "-a", "--allow", "-b", "--block"}, "--no-pci");
    }
    arguments.insert(arguments.end(), settings.eal_arguments.begin(), settings.eal_arguments.end());
    return arguments;
}

void start_eal(const Settings& settings, std::span<const DeviceSettings> devices, Bytes memory) {
    if (!user_gave(settings, {"--log-level"})) {
        rte_openlog_stream(fopencookie(nullptr, "w", {.write = Complaints::write}));
    }
    std::vector<std::string> arguments = eal_arguments(settings, devices, allowed_cpus(), memory);
    std::vector<char*> argv;
    argv.reserve(arguments.size() + 1);
    for (std::string& argument : arguments) {
        argv.push_back(argument.data());
    }
    argv.push_back(nullptr);
    if (init_with_output_on_stderr(argv) >= 0) {
        return;
    }
    const int error = rte_errno;
    const std::string complaints = take_dpdk_complaints();
    const std::string cause = complaints.empty() ? rte_strerror(error) : complaints;
    if (error != EINVAL && uses_hugepages(settings, devices)) {
        throw Error{
            fmt::format("DPDK did not start with hugepages ({}): reserve some with "
                        "`dpdk-hugepages.py --setup 1G`, or set dpdk.hugepages = false",
                        cause)};
    }
    throw Error{fmt::format("DPDK did not start ({}): check its arguments, which were {}", cause,
                            fmt::join(arguments.begin() + 1, arguments.end(), " "))};
}

Cpus eal_worker_cpus() {
    // Each worker is asked, since the EAL's own record of their CPUs is not in its stable API.
    Cpus all;
    const auto add_own = [](void* cpus) {
        std::ranges::copy(allowed_cpus(), std::back_inserter(*static_cast<Cpus*>(cpus)));
        return 0;
    };
    unsigned lcore = 0;
    RTE_LCORE_FOREACH_WORKER(lcore) {
        if (rte_eal_remote_launch(add_own, &all, lcore) == 0) {
            rte_eal_wait_lcore(lcore);
        }
    }
    return all;
}

std::string take_dpdk_complaints() {
    const std::scoped_lock lock{Complaints::instance().mutex};
    return fmt::format("{}", fmt::join(std::exchange(Complaints::instance().lines, {}), "; "));
}

}  // namespace spindrift::dpdk
