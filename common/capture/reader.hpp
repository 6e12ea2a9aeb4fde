// Reads the Ethernet frames of a pcap or pcapng file, with their times.
#pragma once

#include <optional>
#include <stdexcept>

#include "common/capture/capture.hpp"

struct pcap;

namespace spindrift::capture {

/// The message names the file, the frame and the cause.
class BadCapture : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// Throws `BadCapture` for a file that could not be replayed faithfully.
class Reader {
public:
    struct Frame {
        Timestamp time;
        std::span<const std::byte> bytes;  ///< Valid until the next `advance`.
    };

    explicit Reader(std::filesystem::path path);

    /// Empty at the end of the file.
    const std::optional<Frame>& front() const { return front_; }
    void advance();

    /// Refuses the frame at the front.
    [[noreturn]] void refuse(std::string_view reason) const;

private:
    std::filesystem::path path_;
    std::unique_ptr<pcap, void (*)(pcap*)> file_;
    std::optional<Frame> front_;
    std::uint64_t number_ = 0;
};

}  // namespace spindrift::capture
