#include "common/os/shared_memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>

namespace spindrift::os {

Descriptor create_shared_memory(std::size_t length) {
    Descriptor memory{memfd_create("spindrift", MFD_CLOEXEC | MFD_ALLOW_SEALING)};
    const bool is_ready = memory && ftruncate(memory.get(), static_cast<off_t>(length)) == 0 &&
                          fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0;
    return is_ready ? std::move(memory) : Descriptor{};
}

Mapping::Mapping(const Descriptor& memory, std::size_t length) {
    if (void* mapped = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_SHARED, memory.get(), 0);
        mapped != MAP_FAILED) {
        data_ = static_cast<std::byte*>(mapped);
        length_ = length;
    }
}

Mapping::~Mapping() {
    if (data_ != nullptr) {
        munmap(data_, length_);
    }
}

}  // namespace spindrift::os
