// The registered memory behind workloads' QPs: a checked pattern, or one plain buffer as in perftest.
#pragma once

#include "apps/traffic/pattern_memory.hpp"
#include "apps/traffic/plain_memory.hpp"
#include "rnic_emu/device/device.hpp"

namespace spindrift::apps::workload {

struct Buffer {
    PdId pd{};
    Key key = 0;
    std::uint64_t address = 0;
    /// Set if it is a pattern, where each message has addresses of its own.
    std::optional<std::uint32_t> pattern;
    /// If it is not.
    std::uint32_t plain_length = 0;

    /// Where the message goes that has `offset` bytes before it.
    std::uint64_t address_at(std::uint64_t offset) const { return address + (pattern ? offset : 0); }
};

class Buffers {
public:
    /// What peers know a buffer by, if that matters.
    struct Place {
        std::optional<std::uint64_t> address;
        std::optional<Key> key;
    };

    explicit Buffers(Device& device);
    Buffers(const Buffers&) = delete;
    Buffers& operator=(const Buffers&) = delete;

    /// With a seed the buffer is a pattern. Empty if the device or the system has no room.
    std::optional<Buffer> open(std::optional<std::uint64_t> pattern_seed, std::uint32_t message_size,
                               Access access, const Place& place = {});
    void close(const Buffer& buffer);

    /// Of a buffer that should have received `length` bytes; 0 if nothing is checked.
    std::uint64_t corrupt_bytes(const Buffer& buffer, std::uint64_t length) const;

private:
    Device& device_;
    PatternMemory patterns_;
    PlainMemory plain_;
    PdId pattern_pd_;
    PdId plain_pd_;
};

}  // namespace spindrift::apps::workload
