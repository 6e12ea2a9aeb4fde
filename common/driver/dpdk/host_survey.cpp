#include "common/driver/dpdk/host_survey.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/driver/dpdk/eal.hpp"
#include "common/driver/dpdk/host_checks.hpp"

namespace spindrift::dpdk {
namespace {

namespace fs = std::filesystem;
using Findings = std::vector<std::string>;

bool is_there(const fs::path& path) {
    std::error_code ignored;
    return fs::exists(path, ignored);
}

std::int64_t number_in(const fs::path& file, std::int64_t otherwise) {
    std::int64_t number = 0;
    return std::ifstream{file} >> number ? number : otherwise;
}

std::string link_name(const fs::path& link) {
    std::error_code ignored;
    return fs::read_symlink(link, ignored).filename();
}

/// `sizes` has a folder for each size of page.
bool has_free_hugepages(const fs::path& sizes) {
    std::error_code ignored;
    return std::ranges::any_of(fs::directory_iterator{sizes, ignored}, [](const fs::directory_entry& size) {
        return number_in(size.path() / "free_hugepages", 0) > 0;
    });
}

/// The kernel lists them as in "2-5,8".
bool is_isolated(std::uint16_t cpu) {
    std::ifstream list{"/sys/devices/system/cpu/isolated"};
    for (std::string range; std::getline(list, range, ',');) {
        std::istringstream ends{range};
        unsigned first = 0;
        unsigned last = 0;
        char dash = 0;
        if (ends >> first && first <= cpu && cpu <= (ends >> dash >> last ? last : first)) {
            return true;
        }
    }
    return false;
}

void survey_vfio(const fs::path& device, Findings& findings) {
    const std::string group = link_name(device / "iommu_group");
    const std::string file = (is_there("/dev/vfio/" + group) ? "/dev/vfio/" : "/dev/vfio/noiommu-") + group;
    if (access(file.c_str(), R_OK | W_OK) != 0) {
        findings.push_back(fmt::format("you may not open {}: run as root, or chown it to this user", file));
    }
    constexpr rlim_t least_locked = 64 << 20;
    if (rlimit limit{};
        geteuid() != 0 && getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur < least_locked) {
        findings.push_back(
            fmt::format("vfio locks all of DPDK's memory, and you may lock only {} KiB: raise `ulimit -l`",
                        limit.rlim_cur >> 10));
    }
}

/// With `enable_roce` off, mlx5 gives its RDMA device's ports no GIDs.
bool has_own_roce(const fs::path& device) {
    std::error_code ignored;
    for (const auto& rdma : fs::directory_iterator{device / "infiniband", ignored}) {
        for (const auto& port : fs::directory_iterator{rdma.path() / "ports", ignored}) {
            if (is_there(port.path() / "gids" / "0")) {
                return true;
            }
        }
    }
    return false;
}

void survey_nic(const Settings& settings, const DeviceSettings& nic, Findings& findings) {
    const fs::path device = fs::path{"/sys/bus/pci/devices"} / nic.spec.name();
    const std::string driver = link_name(device / "driver");
    if (driver == "vfio-pci") {
        survey_vfio(device, findings);
    } else if (driver.find("uio") != std::string::npos && geteuid() != 0) {
        findings.push_back(driver + " needs physical addresses: run as root, or bind the NIC to vfio-pci");
    } else if (!driver.starts_with("mlx") && driver.find("uio") == std::string::npos &&
               !is_there(device / "iommu_group")) {
        findings.emplace_back(
            "vfio-pci needs an IOMMU, and none is on: enable it in the firmware, and on "
            "Intel boot with intel_iommu=on");
    }

    if (driver == "mlx5_core" && has_own_roce(device)) {
        findings.push_back(fmt::format(
            "the NIC's own RoCE is on, and keeps RoCEv2 frames from DPDK: `devlink dev param set "
            "pci/{0} name enable_roce value false cmode driverinit && devlink dev reload pci/{0}`",
            nic.spec.name()));
    }

    const std::int64_t node = number_in(device / "numa_node", -1);
    if (node < 0) {
        return;
    }
    if (has_free_hugepages("/sys/kernel/mm/hugepages") &&
        !has_free_hugepages(fmt::format("/sys/devices/system/node/node{}/hugepages", node))) {
        findings.push_back(fmt::format(
            "its NUMA node has no free hugepages: `dpdk-hugepages.py --node {} --reserve 1G`", node));
    }
    for (const std::size_t lcore : nic.lcores) {
        if (lcore < settings.lcores.size() && !is_on_numa_node(settings.lcores[lcore], node)) {
            findings.push_back(
                fmt::format("it is on NUMA node {} and CPU {} is not, which is slower: choose from {}", node,
                            settings.lcores[lcore], (device / "local_cpulist").string()));
        }
    }
}

void survey_cpus(const Settings& settings, bool has_nic, Findings& findings) {
    if (has_nic && settings.lcores.empty() && settings.eal_arguments.empty()) {
        findings.emplace_back("dpdk.lcores is not set, so the poller shares its CPU: name isolated ones");
    }
    for (const std::uint16_t cpu : settings.lcores) {
        if (const auto problem = cpu_problem(cpu)) {
            findings.push_back(*problem);
        } else if (has_nic && !is_isolated(cpu)) {
            findings.push_back(
                fmt::format("dpdk.lcores: CPU {} is not isolated, so a NIC may overflow while another task "
                            "runs there: add it to the kernel's isolcpus=",
                            cpu));
        }
    }
}

}  // namespace

std::vector<std::string> survey_host(const Settings& settings, std::span<const DeviceSettings> devices) {
    Findings findings;
    bool has_nic = false;
    for (const DeviceSettings& device : devices) {
        Findings own;
        try {
            check_host(device.spec);
        } catch (const Error& error) {
            own.emplace_back(error.what());
        }
        if (device.spec.driver() == Pmd::pci) {
            has_nic = true;
            if (is_there("/sys/bus/pci/devices/" + device.spec.name())) {
                survey_nic(settings, device, own);
            }
        }
        for (const std::string& finding : own) {
            findings.push_back(fmt::format("port {}: {}", device.name, finding));
        }
    }
    if (uses_hugepages(settings, devices) && !has_free_hugepages("/sys/kernel/mm/hugepages")) {
        findings.emplace_back("no hugepages are free: reserve some with `dpdk-hugepages.py --setup 1G`");
    }
    survey_cpus(settings, has_nic, findings);
    return findings;
}

}  // namespace spindrift::dpdk
