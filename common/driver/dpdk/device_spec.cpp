#include "common/driver/dpdk/device_spec.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <filesystem>
#include <span>
#include <stdexcept>

#include <fmt/format.h>
#include <rte_pci.h>

namespace spindrift::dpdk {
namespace {

Pmd virtual_driver(std::string_view name) {
    constexpr std::array<std::pair<std::string_view, Pmd>, 8> stems{{{"memif", Pmd::memif},
                                                                     {"vhost", Pmd::vhost},
                                                                     {"virtio_user", Pmd::virtio_user},
                                                                     {"pcap", Pmd::pcap},
                                                                     {"tap", Pmd::tap},
                                                                     {"af_packet", Pmd::af_packet},
                                                                     {"af_xdp", Pmd::af_xdp},
                                                                     {"null", Pmd::null}}};
    if (name.starts_with("net_") || name.starts_with("eth_")) {
        name.remove_prefix(4);
    }
    const auto* found =
        std::ranges::find_if(stems, [&](const auto& stem) { return name.starts_with(stem.first); });
    return found == stems.end() ? Pmd::other : found->second;
}

/// Commas inside brackets belong to a value, as in "representor=[0,1]".
std::vector<std::string> split_at_commas(std::string_view text) {
    std::vector<std::string> parts(1);
    int depth = 0;
    for (const char letter : text) {
        depth += letter == '[' || letter == '(' ? 1 : 0;
        depth -= letter == ']' || letter == ')' ? 1 : 0;
        if (letter == ',' && depth == 0) {
            parts.emplace_back();
        } else if (letter != ' ' || !parts.back().empty()) {
            parts.back() += letter;
        }
    }
    return parts;
}

}  // namespace

DeviceSpec::DeviceSpec(std::string_view text) {
    const std::vector<std::string> parts = split_at_commas(text);
    name_ = parts.front();
    if (rte_pci_addr address{}; rte_pci_addr_parse(name_.c_str(), &address) == 0) {
        std::array<char, PCI_PRI_STR_SIZE> canonical{};
        rte_pci_device_name(&address, canonical.data(), canonical.size());
        name_ = canonical.data();
        driver_ = Pmd::pci;
    } else if (name_.empty() || name_.find_first_of("= ") != std::string::npos) {
        throw std::invalid_argument{"it must start with a PCI address or a virtual device's name"};
    } else {
        driver_ = virtual_driver(name_);
    }
    for (const std::string& part : std::span{parts}.subspan(1)) {
        if (const std::size_t equals = part.find('='); equals != std::string::npos) {
            arguments_.push_back({part.substr(0, equals), part.substr(equals + 1)});
        } else if (!part.empty()) {
            arguments_.push_back({part, std::nullopt});
        }
    }
    if (driver_ == Pmd::memif) {
        check_memif();
    }
}

/// Given one argument that it does not know, the memif driver silently ignores all of them.
void DeviceSpec::check_memif() const {
    constexpr std::array known{"role", "socket", "socket-abstract", "bsize",     "rsize",    "id",
                               "mac",  "secret", "zero-copy",       "owner-uid", "owner-gid"};
    for (const Argument& argument : arguments_) {
        if (std::ranges::find(known, argument.key) == known.end() || !argument.value) {
            throw std::invalid_argument{fmt::format("memif takes KEY=VALUE for {}, and not \"{}\"",
                                                    fmt::join(known, ", "), argument.key)};
        }
    }
    if (get("bsize") && get_number("bsize").value_or(0) - 1 >= UINT16_MAX) {
        throw std::invalid_argument{"memif's bsize is a number of bytes from 1 to 65535"};
    }
}

std::string DeviceSpec::text() const {
    std::string text = name_;
    for (const auto& [key, value] : arguments_) {
        text += ',' + key + (value ? '=' + *value : "");
    }
    return text;
}

std::optional<std::string> DeviceSpec::get(std::string_view key) const {
    const auto found = std::ranges::find(arguments_.rbegin(), arguments_.rend(), key, &Argument::key);
    return found == arguments_.rend() ? std::nullopt : found->value;
}

std::optional<std::uint32_t> DeviceSpec::get_number(std::string_view key) const {
    const std::string text = get(key).value_or("");
    std::uint32_t number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    return error == std::errc{} && *end == '\0' ? std::optional{number} : std::nullopt;
}

void DeviceSpec::set(std::string_view key, std::string value) {
    std::erase_if(arguments_, [&](const Argument& argument) { return argument.key == key; });
    arguments_.push_back({std::string{key}, std::move(value)});
}

std::vector<std::string*> DeviceSpec::paths() {
    std::vector<std::string*> paths;
    for (auto& [key, value] : arguments_) {
        const bool is_path = (driver_ == Pmd::pcap && (key == "rx_pcap" || key == "tx_pcap")) ||
                             (driver_ == Pmd::memif && key == "socket" && get("socket-abstract") == "no") ||
                             (driver_ == Pmd::vhost && key == "iface") ||
                             (driver_ == Pmd::virtio_user && key == "path");
        if (is_path && value) {
            paths.push_back(&*value);
        }
    }
    return paths;
}

std::optional<ControlSocket> DeviceSpec::control_socket() const {
    if (driver_ == Pmd::memif) {
        return ControlSocket{get("socket").value_or("/run/memif.sock"),
                             get("role") == "server" || get("role") == "master",
                             get("socket-abstract") != "no"};
    }
    if (driver_ == Pmd::vhost && get("iface")) {
        return ControlSocket{*get("iface"), get_number("client").value_or(0) == 0};
    }
    // Over /dev/vhost-net or a vDPA device, virtio-user talks to the kernel instead.
    if (std::error_code ignored; driver_ == Pmd::virtio_user && get("path") &&
                                 !std::filesystem::is_character_file(*get("path"), ignored) &&
                                 !get("path")->starts_with("/dev/vhost")) {
        return ControlSocket{*get("path"), get_number("server").value_or(0) != 0};
    }
    return std::nullopt;
}

}  // namespace spindrift::dpdk
