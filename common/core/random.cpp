#include "common/core/random.hpp"

namespace spindrift {

std::uint64_t derive_seed(std::uint64_t seed, std::string_view stream) {
    for (const char letter : stream) {
        seed = mix(seed + 1) ^ static_cast<unsigned char>(letter);
    }
    return mix(seed + 1);
}

}  // namespace spindrift
