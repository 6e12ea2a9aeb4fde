// The tag by which a fabric's load balancers talk to each other. It lies between a frame's MACs and its
// EtherType, from the first switch to the last, and so outside all that the ICRC covers.
#pragma once

#include "common/wire/frame.hpp"

namespace spindrift::wire {

struct PathTag {
    /// IEEE 802's first for local experiments.
    static constexpr Be16 ethertype{0x88b5};

    /// Each load balancer that tags has a value of its own.
    enum class Kind : std::uint8_t { control = 1 };

    Be16 type = ethertype;
    Kind kind{};
    std::array<std::byte, 9> body{};

    template <typename Body>
    static PathTag make(Kind kind, const Body& content) {
        static_assert(sizeof content <= sizeof body);
        PathTag tag{.kind = kind};
        store(tag.body.data(), content);
        return tag;
    }

    template <typename Body>
    Body read() const {
        return load<Body>(body.data());
    }
};
static_assert(sizeof(PathTag) == 12);

inline bool has_path_tag(const std::byte* data, std::uint32_t length) {
    return length >= sizeof(EthernetHeader) + sizeof(PathTag) &&
           view_as<Be16>(data + offsetof(EthernetHeader, type)) == PathTag::ethertype;
}

/// For what looks at frames inside a fabric. If there is a tag, the view's MACs mean nothing.
inline ParseError parse_past_path_tag(std::byte* data, std::uint32_t length, Frame& frame) {
    const std::uint32_t skipped = has_path_tag(data, length) ? sizeof(PathTag) : 0;
    return parse_frame(data + skipped, length - skipped, frame);
}

}  // namespace spindrift::wire
