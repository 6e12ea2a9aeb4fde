// Seeded randomness and hashing that give the same values with every compiler and library.
#pragma once

#include <cstdint>
#include <string_view>

namespace spindrift {

/// Spreads every input bit over the result: the finaliser of SplitMix64.
constexpr std::uint64_t mix(std::uint64_t value) {
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

/// For hash tables whose keys come from `mix`.
struct Unhashed {
    using is_avalanching = void;
    std::size_t operator()(std::uint64_t key) const { return key; }
};

/// The seed of a named stream, so that adding one consumer of randomness does not disturb the others.
std::uint64_t derive_seed(std::uint64_t seed, std::string_view stream);

/// SplitMix64.
class Random {
public:
    explicit Random(std::uint64_t seed) : state_(mix(seed)) {}

    std::uint64_t next() { return mix(state_ += 0x9e3779b97f4a7c15); }

    /// From 0 up to but excluding `bound`.
    std::uint64_t below(std::uint64_t bound) {
        return static_cast<std::uint64_t>(__uint128_t{next()} * bound >> 64);
    }

    /// From 0 up to but excluding 1.
    double uniform() { return static_cast<double>(next() >> 11) * 0x1p-53; }

    bool chance(double probability) { return uniform() < probability; }

private:
    std::uint64_t state_;
};

}  // namespace spindrift
