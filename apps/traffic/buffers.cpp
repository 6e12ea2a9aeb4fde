#include "apps/traffic/buffers.hpp"

namespace spindrift::apps::workload {

Buffers::Buffers(Device& device)
    : device_(device), pattern_pd_(*device.allocate_pd(patterns_)), plain_pd_(*device.allocate_pd(plain_)) {}

std::optional<Buffer> Buffers::open(std::optional<std::uint64_t> pattern_seed, std::uint32_t message_size,
                                    Access access, const Place& place) {
    Buffer buffer;
    std::uint64_t length = message_size;
    // Elided payloads touch no memory, and a pattern has none.
    if (pattern_seed || device_.environment().elides_payloads) {
        buffer = {.pd = pattern_pd_, .pattern = patterns_.open(pattern_seed.value_or(0))};
        length = UINT64_MAX - place.address.value_or(0);
    } else if (plain_.open(message_size)) {
        buffer = {.pd = plain_pd_, .plain_length = message_size};
    } else {
        return std::nullopt;
    }
    const auto key = device_.register_memory({.pd = buffer.pd,
                                              .length = length,
                                              .access = access,
                                              .iova = place.address,
                                              .tag = buffer.pattern.value_or(0),
                                              .key = place.key});
    if (!key) {
        close(buffer);
        return std::nullopt;
    }
    buffer.key = *key;
    buffer.address = place.address.value_or(0);
    return buffer;
}

void Buffers::close(const Buffer& buffer) {
    device_.deregister_memory(buffer.key);
    if (buffer.pattern) {
        patterns_.close(*buffer.pattern);
    } else {
        plain_.close(buffer.plain_length);
    }
}

std::uint64_t Buffers::corrupt_bytes(const Buffer& buffer, std::uint64_t length) const {
    const bool is_checked = buffer.pattern && !device_.environment().elides_payloads;
    return is_checked ? patterns_.corrupt_bytes(*buffer.pattern, length) : 0;
}

}  // namespace spindrift::apps::workload
