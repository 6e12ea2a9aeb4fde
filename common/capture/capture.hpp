// Writes frames to pcap files with nanosecond times.
#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "common/core/packet.hpp"
#include "common/core/time.hpp"

struct pcap_dumper;

namespace spindrift::capture {

/// Since 1970.
using Timestamp = std::chrono::nanoseconds;

inline Timestamp wall_time() {
    return std::chrono::system_clock::now().time_since_epoch();
}

/// What happens when frames come faster than they are flushed. A live lcore must not wait for the disk.
enum class WhenFull : std::uint8_t { write, skip };

/// Any thread may `record`, which only copies. One thread does the rest.
class Capture {
public:
    /// Replaces the file. Throws `std::runtime_error`.
    Capture(std::filesystem::path path, WhenFull when_full);
    Capture(const Capture&) = delete;
    Capture& operator=(const Capture&) = delete;
    ~Capture();

    /// The timestamp of time zero.
    void set_epoch(Timestamp epoch) { epoch_ = epoch; }

    /// An elided packet gets a payload of zeros, and their ICRC.
    void record(Time now, std::span<const Packet> burst);

    void flush();

    /// Why the file lacks frames, or nothing. Call it when recording has ended and after a `flush`.
    std::string problem() const;

private:
    void write(Time time, std::span<const std::byte> frame);

    std::filesystem::path path_;
    WhenFull when_full_;
    Timestamp epoch_{};
    pcap_dumper* file_;
    int write_error_ = 0;
    std::vector<std::byte> writing_;

    std::mutex mutex_;  ///< For all that follows. It is never held during a write.
    std::vector<std::byte> pending_;
    Time latest_;
    std::uint64_t skipped_ = 0;
};

/// The captures of one run. Links that name the same file share it.
class CaptureSet {
public:
    explicit CaptureSet(WhenFull when_full) : when_full_(when_full) {}

    std::vector<Capture*> open(std::span<const std::filesystem::path> paths);

    void set_epoch(Timestamp epoch);
    void flush();

    /// Closes the files that are not among these, which nothing records to any more.
    void keep_only(std::span<Capture* const> used);

    /// Flushes, and gives a sentence for each file that lacks frames.
    std::vector<std::string> finish();

private:
    WhenFull when_full_;
    Timestamp epoch_{};
    std::map<std::filesystem::path, Capture> files_;
    /// Of the files that are closed.
    std::vector<std::string> problems_;
};

}  // namespace spindrift::capture
