// Reads a fuzzer's bytes as a series of choices. Zeros make the tamest, and follow the last byte for ever.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <span>
#include <string_view>

#include "common/core/time.hpp"

namespace spindrift::fuzz {

class Input {
public:
    explicit Input(std::string_view bytes) : rest_(bytes) {}

    bool empty() const { return rest_.empty(); }
    std::string_view rest() const { return rest_; }

    std::uint8_t byte() {
        if (rest_.empty()) {
            return 0;
        }
        const auto value = static_cast<std::uint8_t>(rest_.front());
        rest_.remove_prefix(1);
        return value;
    }

    template <typename Integer>
    Integer any() {
        std::uint64_t value = 0;
        for (std::size_t index = 0; index < sizeof(Integer); ++index) {
            value = value << 8 | byte();
        }
        return static_cast<Integer>(value);
    }

    /// `bound` is from 1 to 65,536.
    template <typename Result = std::uint32_t>
    Result below(std::size_t bound) {
        return static_cast<Result>((bound <= 256 ? byte() : any<std::uint16_t>()) % bound);
    }

    bool flag() { return (byte() & 1) != 0; }
    /// For one value of a byte in 16.
    bool rarely() { return byte() >= 240; }

    template <typename T>
    T pick(std::initializer_list<T> choices) {
        return choices.begin()[below(choices.size())];
    }

    template <typename List>
    auto& one_of(List& list) {
        return list[below(list.size())];
    }

    template <typename Integer>
    Integer mostly(Integer usual) {
        return rarely() ? any<Integer>() : usual;
    }

    /// Most often the value itself, then a neighbour, and at times one half a PSN space away or any at all.
    std::uint32_t near(std::uint32_t value) {
        const std::uint32_t choice = byte();
        if (choice < 224) {
            return choice < 96 ? value : value + choice % 16 - 4;
        }
        const std::uint32_t distance = any<std::uint8_t>();
        return choice < 248 ? value + distance - (choice < 240 ? 64 : 0x800080) : any<std::uint32_t>();
    }

    /// From 64 ns to 1 s, and mostly below a millisecond.
    Duration span() { return nanoseconds(std::int64_t{64} << below(rarely() ? 25 : 14)); }

    /// Overwrites a few of the bytes.
    void scramble(std::span<std::byte> bytes) {
        for (std::uint32_t count = 1 + below(4); count > 0 && !bytes.empty(); --count) {
            std::byte& chosen = one_of(bytes);
            chosen = std::byte{byte()};
        }
    }

private:
    std::string_view rest_;
};

template <typename T>
std::span<std::byte> bytes_of(T& object) {
    return std::as_writable_bytes(std::span{&object, 1});
}

}  // namespace spindrift::fuzz
