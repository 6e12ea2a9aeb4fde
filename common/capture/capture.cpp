#include "common/capture/capture.hpp"

#include <algorithm>
#include <cstring>

#include <fmt/core.h>
#include <pcap/pcap.h>

#include "common/core/corruption.hpp"
#include "common/wire/path_tag.hpp"

namespace spindrift::capture {
namespace {

constexpr int snap_length = 65535;
/// Address space only, until a slow disk lets that much gather.
constexpr std::size_t live_buffer = 64U << 20;
constexpr std::size_t write_batch = 256U << 10;

/// Stands before each frame in a buffer.
struct Entry {
    Time time;
    std::uint64_t length;
};

void complete_elided(Packet packet, std::byte* copy) {
    wire::Frame frame;
    if (wire::parse_past_path_tag(copy, packet.length(), frame) == wire::ParseError::none && frame.is_roce) {
        wire::write_icrc(frame);
        if (!is_intact(packet, frame)) {
            frame.data[frame.icrc_offset()] ^= std::byte{1};
        }
    }
}

pcap_dumper* create(const std::filesystem::path& path) {
    const std::unique_ptr<pcap_t, decltype(&pcap_close)> format{
        pcap_open_dead_with_tstamp_precision(DLT_EN10MB, snap_length, PCAP_TSTAMP_PRECISION_NANO),
        pcap_close};
    // To libpcap, a bare "-" would be standard output.
    pcap_dumper* const file = pcap_dump_open(format.get(), std::filesystem::absolute(path).c_str());
    if (file == nullptr) {
        throw std::runtime_error{fmt::format("cannot create {}", pcap_geterr(format.get()))};
    }
    return file;
}

}  // namespace

Capture::Capture(std::filesystem::path path, WhenFull when_full)
    : path_(std::move(path)), when_full_(when_full), file_(create(path_)) {
    if (when_full == WhenFull::skip) {
        pending_.reserve(live_buffer);
        writing_.reserve(live_buffer);
    }
}

Capture::~Capture() {
    flush();
    pcap_dump_close(file_);
}

void Capture::record(Time now, std::span<const Packet> burst) {
    std::unique_lock lock{mutex_};
    // Two lcores may get here in another order than they read the clock in.
    latest_ = std::max(latest_, now);
    for (const Packet packet : burst) {
        const std::size_t start = pending_.size();
        const std::size_t end = start + sizeof(Entry) + packet.length();
        if (when_full_ == WhenFull::skip && end > live_buffer) {
            ++skipped_;
            continue;
        }
        pending_.resize(end);
        wire::store(&pending_[start], Entry{latest_, packet.length()});
        std::byte* const copy = pending_.data() + start + sizeof(Entry);
        std::ranges::copy(packet.stored(), copy);
        if (packet.is_elided()) {
            complete_elided(packet, copy);
        }
    }
    if (when_full_ == WhenFull::write && pending_.size() >= write_batch) {
        lock.unlock();
        flush();
    }
}

void Capture::flush() {
    {
        const std::lock_guard lock{mutex_};
        pending_.swap(writing_);
    }
    for (std::span rest{writing_}; !rest.empty() && write_error_ == 0;) {
        const auto entry = wire::load<Entry>(rest.data());
        write(entry.time, rest.subspan(sizeof entry, entry.length));
        rest = rest.subspan(sizeof entry + entry.length);
    }
    writing_.clear();
    if (write_error_ == 0 && pcap_dump_flush(file_) != 0) {
        write_error_ = errno;
    }
}

void Capture::write(Time time, std::span<const std::byte> frame) {
    const Timestamp stamp = epoch_ + Timestamp{time.ticks / Duration::ticks_per_nanosecond};
    const auto whole = std::chrono::floor<std::chrono::seconds>(stamp);
    const auto length = static_cast<bpf_u_int32>(frame.size());
    const pcap_pkthdr header{.ts = {whole.count(), (stamp - whole).count()}, .caplen = length, .len = length};
    pcap_dump(reinterpret_cast<u_char*>(file_), &header, reinterpret_cast<const u_char*>(frame.data()));
    if (std::ferror(pcap_dump_file(file_)) != 0) {
        write_error_ = errno;
    }
}

std::string Capture::problem() const {
    if (write_error_ != 0) {
        return fmt::format("{} is incomplete: {}", path_.string(), std::strerror(write_error_));
    }
    if (skipped_ > 0) {
        return fmt::format("{} lacks {} frames, which came faster than the disk took them: lower the rate",
                           path_.string(), skipped_);
    }
    return {};
}

std::vector<Capture*> CaptureSet::open(std::span<const std::filesystem::path> paths) {
    std::vector<Capture*> opened;
    for (const std::filesystem::path& path : paths) {
        Capture* const file = &files_.try_emplace(path, path, when_full_).first->second;
        file->set_epoch(epoch_);
        if (std::ranges::count(opened, file) == 0) {
            opened.push_back(file);
        }
    }
    return opened;
}

void CaptureSet::set_epoch(Timestamp epoch) {
    epoch_ = epoch;
    for (auto& [path, file] : files_) {
        file.set_epoch(epoch);
    }
}

void CaptureSet::flush() {
    for (auto& [path, file] : files_) {
        file.flush();
    }
}

void CaptureSet::keep_only(std::span<Capture* const> used) {
    for (auto file = files_.begin(); file != files_.end();) {
        if (std::ranges::count(used, &file->second) > 0) {
            ++file;
            continue;
        }
        file->second.flush();
        if (std::string problem = file->second.problem(); !problem.empty()) {
            problems_.push_back(std::move(problem));
        }
        file = files_.erase(file);
    }
}

std::vector<std::string> CaptureSet::finish() {
    std::vector<std::string> problems = problems_;
    for (auto& [path, file] : files_) {
        file.flush();
        if (std::string problem = file.problem(); !problem.empty()) {
            problems.push_back(std::move(problem));
        }
    }
    return problems;
}

}  // namespace spindrift::capture
