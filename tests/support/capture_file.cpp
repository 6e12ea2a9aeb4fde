#include "tests/support/capture_file.hpp"

#include <array>
#include <cstdlib>
#include <memory>
#include <stdexcept>

#include <pcap/pcap.h>

namespace spindrift::test {

using Capture = std::unique_ptr<pcap_t, decltype(&pcap_close)>;

std::vector<FrameBytes> read_capture(const std::string& path) {
    std::array<char, PCAP_ERRBUF_SIZE> error{};
    const Capture capture{pcap_open_offline(path.c_str(), error.data()), pcap_close};
    if (!capture) {
        throw std::runtime_error(error.data());
    }
    std::vector<FrameBytes> frames;
    pcap_pkthdr* header = nullptr;
    const u_char* data = nullptr;
    while (pcap_next_ex(capture.get(), &header, &data) == 1) {
        const auto* bytes = reinterpret_cast<const std::byte*>(data);
        frames.emplace_back(bytes, bytes + header->caplen);
    }
    return frames;
}

void write_capture(const std::string& path, const std::vector<FrameBytes>& frames) {
    const Capture capture{pcap_open_dead(DLT_EN10MB, 65535), pcap_close};
    pcap_dumper_t* dumper = pcap_dump_open(capture.get(), path.c_str());
    if (dumper == nullptr) {
        throw std::runtime_error(pcap_geterr(capture.get()));
    }
    for (const FrameBytes& frame : frames) {
        const auto length = static_cast<bpf_u_int32>(frame.size());
        const pcap_pkthdr header{.ts = {}, .caplen = length, .len = length};
        pcap_dump(reinterpret_cast<u_char*>(dumper), &header, reinterpret_cast<const u_char*>(frame.data()));
    }
    pcap_dump_close(dumper);
}

std::optional<std::string> test_data(const std::string& relative_path) {
    const char* folder = std::getenv("SPINDRIFT_TEST_DATA");
    return folder != nullptr && *folder != '\0' ? std::optional{folder + ('/' + relative_path)}
                                                : std::nullopt;
}

}  // namespace spindrift::test
