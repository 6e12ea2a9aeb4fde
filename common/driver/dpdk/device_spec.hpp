// A DPDK device string, such as "net_memif0,role=server" or "0000:3b:00.0", taken apart.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace spindrift::dpdk {

/// The drivers whose habits we have to know. Any other works through ethdev alone.
enum class Pmd : std::uint8_t { pci, memif, vhost, virtio_user, pcap, tap, af_packet, af_xdp, null, other };

/// The Unix socket over which two ends of a virtual link find each other.
struct ControlSocket {
    std::string path;
    bool is_server = false;
    bool is_abstract = false;
};

class DeviceSpec {
public:
    struct Argument {
        std::string key;
        std::optional<std::string> value;
    };

    DeviceSpec() = default;

    /// Throws `std::invalid_argument`, which says what is wrong.
    explicit DeviceSpec(std::string_view text);

    const std::string& name() const { return name_; }
    Pmd driver() const { return driver_; }
    const std::vector<Argument>& arguments() const { return arguments_; }
    std::string text() const;

    std::optional<std::string> get(std::string_view key) const;
    std::optional<std::uint32_t> get_number(std::string_view key) const;
    void set(std::string_view key, std::string value);

    /// The values that name a file, so that a config can make them absolute.
    std::vector<std::string*> paths();

    std::optional<ControlSocket> control_socket() const;

private:
    void check_memif() const;

    std::string name_;
    Pmd driver_ = Pmd::other;
    std::vector<Argument> arguments_;
};

}  // namespace spindrift::dpdk
