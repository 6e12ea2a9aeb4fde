// Memory that two processes map.
#pragma once

#include <cstddef>

#include "common/os/descriptor.hpp"

namespace spindrift::os {

/// Zeros, whose length nobody can change: a mapping of a file that has shrunk would fault.
Descriptor create_shared_memory(std::size_t length);

class Mapping {
public:
    Mapping() = default;
    /// Empty if that fails.
    Mapping(const Descriptor& memory, std::size_t length);
    Mapping(Mapping&& other) noexcept { *this = std::move(other); }
    Mapping& operator=(Mapping&& other) noexcept {
        std::swap(data_, other.data_);
        std::swap(length_, other.length_);
        return *this;
    }
    ~Mapping();

    explicit operator bool() const { return data_ != nullptr; }
    std::byte* data() const { return data_; }
    std::size_t length() const { return length_; }

private:
    std::byte* data_ = nullptr;
    std::size_t length_ = 0;
};

}  // namespace spindrift::os
