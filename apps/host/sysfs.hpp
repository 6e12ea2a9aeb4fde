// The files that the kernel would keep about an RDMA device.
#pragma once

#include <filesystem>

#include "rnic_emu/verbs/protocol.hpp"

namespace spindrift::apps {

/// Makes `folder` stand for /sys/class/infiniband, unless it does already. Throws `std::runtime_error`.
void write_sysfs(const std::filesystem::path& folder, std::span<const rnic::verbs::Description> devices);

}  // namespace spindrift::apps
