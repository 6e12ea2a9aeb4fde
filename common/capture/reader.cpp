#include "common/capture/reader.hpp"

#include <fmt/core.h>
#include <pcap/pcap.h>

namespace spindrift::capture {

Reader::Reader(std::filesystem::path path) : path_(std::move(path)), file_(nullptr, pcap_close) {
    std::array<char, PCAP_ERRBUF_SIZE> error{};
    file_.reset(
        pcap_open_offline_with_tstamp_precision(path_.c_str(), PCAP_TSTAMP_PRECISION_NANO, error.data()));
    if (!file_) {
        // libpcap names the file only if it cannot open it.
        const std::string_view cause = error.data();
        throw BadCapture{cause.starts_with(path_.native())
                             ? fmt::format("cannot read {}", cause)
                             : fmt::format("cannot read {} as pcap or pcapng: {}", path_.string(), cause)};
    }
    if (const int type = pcap_datalink(file_.get()); type != DLT_EN10MB) {
        throw BadCapture{fmt::format(
            "{}: expected the link type Ethernet, got {}; capture on one interface, not on \"any\"",
            path_.string(), pcap_datalink_val_to_description_or_dlt(type))};
    }
    advance();
}

void Reader::advance() {
    pcap_pkthdr* header = nullptr;
    const u_char* data = nullptr;
    ++number_;
    const int result = pcap_next_ex(file_.get(), &header, &data);
    if (result == PCAP_ERROR_BREAK) {
        front_.reset();
        return;
    }
    if (result != 1) {
        refuse(pcap_geterr(file_.get()));
    }
    if (header->caplen < header->len) {
        refuse(fmt::format("only {} of its {} bytes were captured; capture with a larger snap length",
                           header->caplen, header->len));
    }
    // libpcap reads a pcap file's unsigned seconds as signed.
    if (header->ts.tv_sec < INT32_MIN || header->ts.tv_sec > UINT32_MAX) {
        refuse("its time is not between 1970 and 2106");
    }
    const Timestamp time =
        std::chrono::seconds{static_cast<std::uint32_t>(header->ts.tv_sec)} + Timestamp{header->ts.tv_usec};
    if (front_ && time < front_->time) {
        refuse(fmt::format("its time goes back by {} ns; sort the file with reordercap",
                           (front_->time - time).count()));
    }
    front_ = {time, {reinterpret_cast<const std::byte*>(data), header->caplen}};
}

void Reader::refuse(std::string_view reason) const {
    throw BadCapture{fmt::format("{}: frame {}: {}", path_.string(), number_, reason)};
}

}  // namespace spindrift::capture
