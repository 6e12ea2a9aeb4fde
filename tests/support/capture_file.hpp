// Reads and writes pcap files for tests, and finds the shared test data.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace spindrift::test {

using FrameBytes = std::vector<std::byte>;

std::vector<FrameBytes> read_capture(const std::string& path);
void write_capture(const std::string& path, const std::vector<FrameBytes>& frames);

/// The path of a file under SPINDRIFT_TEST_DATA. Empty if that is unset, and the test then skips.
std::optional<std::string> test_data(const std::string& relative_path);

}  // namespace spindrift::test
