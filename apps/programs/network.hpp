// The network namespace that a run's programs share. It has their hosts' addresses, and no way out.
#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "common/os/descriptor.hpp"
#include "common/wire/address.hpp"

namespace spindrift::apps {

class PrivateNetwork {
public:
    /// Without the right to make one, it makes a user namespace first. Throws `config::Error`.
    explicit PrivateNetwork(std::span<const wire::IpAddress> addresses);

    /// Starts a shell script in it, which is killed if this thread ends. Throws `std::system_error`.
    pid_t spawn(const std::filesystem::path& script) const;

    /// For a process or a thread. Empty if there is none of that id.
    std::optional<bool> contains(pid_t task) const;

private:
    os::Descriptor users_;
    os::Descriptor network_;
    ino_t inode_ = 0;
};

}  // namespace spindrift::apps
