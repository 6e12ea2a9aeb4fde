#include "apps/programs/network.hpp"

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>

#include <fcntl.h>
#include <fmt/core.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/config/document.hpp"

namespace spindrift::apps {
namespace {

// What a child calls before `exec` must not allocate, since another thread may have held a lock at the fork.

bool write_to(const char* file, std::string_view text) {
    const os::Descriptor opened{open(file, O_WRONLY | O_CLOEXEC)};
    return write(opened.get(), text.data(), text.size()) >= 0;
}

bool add_addresses(std::span<const ifreq> aliases) {
    const os::Descriptor control{socket(AF_INET, SOCK_DGRAM, 0)};
    ifreq loopback{.ifr_ifrn = {"lo"}, .ifr_ifru = {.ifru_flags = IFF_UP}};
    return ioctl(control.get(), SIOCSIFFLAGS, &loopback) == 0 &&
           std::ranges::all_of(aliases, [&](ifreq alias) {
               ifreq mask = alias;
               reinterpret_cast<sockaddr_in&>(mask.ifr_netmask).sin_addr.s_addr = INADDR_NONE;
               return ioctl(control.get(), SIOCSIFADDR, &alias) == 0 &&
                      ioctl(control.get(), SIOCSIFNETMASK, &mask) == 0;
           });
}

ino_t inode_of(const std::string& file) {
    struct stat status{};
    return stat(file.c_str(), &status) == 0 ? status.st_ino : 0;
}

}  // namespace

PrivateNetwork::PrivateNetwork(std::span<const wire::IpAddress> addresses) {
    std::vector<ifreq> aliases(addresses.size());
    for (std::size_t index = 0; index < aliases.size(); ++index) {
        fmt::format_to(&aliases[index].ifr_name[0], "lo:{}", index);
        reinterpret_cast<sockaddr_in&>(aliases[index].ifr_addr) = {AF_INET, 0, {addresses[index].v4().raw()}};
    }
    const std::string user = fmt::format("{0} {0} 1", geteuid());
    const std::string group = fmt::format("{0} {0} 1", getegid());
    const pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        const bool is_made =
            unshare(CLONE_NEWNET) == 0 ||
            (unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0 && write_to("/proc/self/setgroups", "deny") &&
             write_to("/proc/self/uid_map", user) && write_to("/proc/self/gid_map", group));
        _exit(is_made && add_addresses(aliases) ? raise(SIGSTOP) : errno);
    }
    int status = 0;
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, WUNTRACED)) < 0 || !WIFSTOPPED(status)) {
        throw config::Error{fmt::format(
            "programs run in a network namespace of their own, and this machine refuses one ({}): allow user "
            "namespaces, with the sysctl user.max_user_namespaces above 0 and on Ubuntu "
            "kernel.apparmor_restrict_unprivileged_userns=0, or run as root",
            std::strerror(child < 0 ? errno : WEXITSTATUS(status)))};
    }
    const std::string spaces = fmt::format("/proc/{}/ns/", child);
    network_ = os::Descriptor{open((spaces + "net").c_str(), O_RDONLY | O_CLOEXEC)};
    inode_ = inode_of(spaces + "net");
    if (inode_of(spaces + "user") != inode_of("/proc/self/ns/user")) {
        users_ = os::Descriptor{open((spaces + "user").c_str(), O_RDONLY | O_CLOEXEC)};
    }
    kill(child, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
}

/// It returns once the child is inside, so that `contains` knows it.
pid_t PrivateNetwork::spawn(const std::filesystem::path& script) const {
    std::array<int, 2> ends{};
    const pid_t child = pipe2(ends.data(), O_CLOEXEC) == 0 ? fork() : -1;
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        setsid();
        sigset_t none{};
        sigprocmask(SIG_SETMASK, &none, nullptr);
        for (int number = 1; number < NSIG; ++number) {
            std::signal(number, SIG_DFL);
        }
        if ((!users_ || setns(users_.get(), CLONE_NEWUSER) == 0) &&
            setns(network_.get(), CLONE_NEWNET) == 0) {
            close_range(3, ~0U, CLOSE_RANGE_CLOEXEC);
            execl("/bin/sh", "sh", script.c_str(), nullptr);
        }
        const int error = errno;
        _exit(static_cast<int>(write(ends[1], &error, sizeof error)));
    }
    int error = errno;
    close(ends[1]);
    if (const os::Descriptor report{ends[0]};
        child < 0 || TEMP_FAILURE_RETRY(read(report.get(), &error, sizeof error)) > 0) {
        throw std::system_error{error, std::generic_category(), "cannot start a program"};
    }
    return child;
}

std::optional<bool> PrivateNetwork::contains(pid_t task) const {
    const ino_t inode = inode_of(fmt::format("/proc/{}/ns/net", task));
    return inode != 0 || errno != ENOENT ? std::optional{inode == inode_} : std::nullopt;
}

}  // namespace spindrift::apps
