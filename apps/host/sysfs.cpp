#include "apps/host/sysfs.hpp"

#include <fstream>

#include <fmt/core.h>
#include <unistd.h>

namespace spindrift::apps {
namespace {

namespace fs = std::filesystem;

void write_line(const fs::path& file, std::string_view line) {
    fs::create_directories(file.parent_path());
    if (!(std::ofstream{file} << line << std::endl)) {  // NOLINT(performance-avoid-endl): to see the failure
        throw std::runtime_error{"cannot write " + file.string()};
    }
}

std::string in_groups(std::span<const std::uint8_t> octets) {
    std::string text;
    for (std::size_t at = 0; at < octets.size(); at += 2) {
        text += fmt::format("{}{:02x}{:02x}", at > 0 ? ":" : "", octets[at], octets[at + 1]);
    }
    return text;
}

void write_device(const fs::path& root, const rnic::verbs::Description& device) {
    const fs::path port = root / "ports" / "1";
    const std::string interface = device.interface.data();
    write_line(root / "node_type", "1: CA");
    write_line(root / "node_guid", in_groups(device.guid));
    write_line(port / "link_layer", "Ethernet");
    write_line(port / "rate", fmt::format("{:g} Gb/sec", static_cast<double>(device.bits_per_second) / 1e9));
    write_line(port / "pkeys" / "0", "0xffff");
    fs::create_directories(root / "device" / "net" / interface);
    for (std::uint32_t index = 0; index < device.gid_count; ++index) {
        const std::string name = std::to_string(index);
        write_line(port / "gids" / name, in_groups(device.gids[index].address.octets));
        write_line(port / "gid_attrs" / "types" / name, "RoCE v2");
        if (!interface.empty()) {
            write_line(port / "gid_attrs" / "ndevs" / name, interface);
        }
    }
}

}  // namespace

void write_sysfs(const fs::path& folder, std::span<const rnic::verbs::Description> devices) {
    if (fs::exists(folder)) {
        return;
    }
    // Several programs may start at once, and each must find the folder whole.
    const fs::path draft = fmt::format("{}.{}", folder.string(), getpid());
    for (std::size_t index = 0; index < devices.size(); ++index) {
        write_device(draft / fmt::format("{}{}", rnic::verbs::device_stem, index), devices[index]);
    }
    std::error_code lost_the_race;
    fs::rename(draft, folder, lost_the_race);
    fs::remove_all(draft);
}

}  // namespace spindrift::apps
