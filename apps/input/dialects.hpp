// The forms in which the field's simulators keep their topologies, flows and flow sizes.
#pragma once

#include <array>

#include "common/config/text_lines.hpp"

namespace spindrift::apps {

struct Dialect {
    enum class File : std::uint8_t { topology, flows, cdf };

    File file;
    std::string_view name;
    /// Those of a topology's first line, or of the other files' rows. Readers find their columns by these
    /// words.
    std::string_view columns;
    /// The bytes that one of its sizes stands for.
    std::uint32_t packet_bytes = 1;

    std::size_t width() const;
    std::optional<std::size_t> column(std::string_view word) const;
    /// Its name and its form, for messages.
    std::string describe() const;
};

/// Above each is the program that reads it.
inline constexpr auto dialects = std::to_array<Dialect>({
    // alibaba-edu/High-Precision-Congestion-Control, simulation/scratch/third.cc
    {Dialect::File::topology, "hpcc", "nodes switches links"},
    {Dialect::File::flows, "hpcc", "src dst priority dport bytes start_s"},
    // The same, traffic_gen/traffic_gen.py
    {Dialect::File::cdf, "hpcc", "bytes share"},
    // inet-tub/ns3-datacenter, examples/PowerTCP/powertcp-evaluation-workload.cc
    {Dialect::File::topology, "ns3-datacenter", "nodes switches tors links"},
    // The same, examples/Reverie/reverie-evaluation-sigcomm2023.cc
    {Dialect::File::topology, "reverie", "nodes switches tors links host_rate fabric_rate"},
    // aliyun/SimAI, astra-sim-alibabacloud/astra-sim/network_frontend/ns3/common.h
    {Dialect::File::topology, "simai", "nodes gpus_per_server nvswitches switches links gpu_type"},
    // conweave-project/conweave-ns3, scratch/network-load-balance.cc
    {Dialect::File::flows, "conweave", "src dst priority bytes start_s"},
    // bobzhuyb/ns3-rdma, examples/tutorial/third.cc
    {Dialect::File::flows, "ns3-rdma", "src dst priority packets start_s stop_s", 1000},
    // PlatformLab/HomaSimulation, MsgSizeDistributions.cc. A line with the mean comes first.
    {Dialect::File::cdf, "homa", "bytes share"},
    {Dialect::File::cdf, "homa-packets", "packets share", 1442},
    // NetSys/simulator, which is pHost's, coresim/random_variable.cpp
    {Dialect::File::cdf, "pfabric", "packets 1 share", 1460},
    {Dialect::File::cdf, "phost-bytes", "bytes 1 share"},
    // Ours. A header names the columns.
    {Dialect::File::flows, "csv", "src dst bytes start_us"},
    {Dialect::File::cdf, "csv", "bytes share"},
});

const Dialect& dialect(Dialect::File file, std::string_view name);
std::vector<std::string> dialect_names(Dialect::File file);

/// The first that has as many columns as the current line. If none has, it refuses the line.
const Dialect& dialect_by_width(Dialect::File file, const config::TextLines& lines);

/// `key` is the workload's key that chooses.
[[noreturn]] void refuse_as_ambiguous(const config::TextLines& lines, const Dialect& one,
                                      const Dialect& other, std::string_view key);

/// Notes how the file was read, and what was found in it.
void note_dialect(const config::TextLines& lines, const Dialect& dialect, std::string_view content,
                  config::Remarks& remarks);

/// The rows that follow those which a file counts. The simulators never read them, and published files rely
/// on that.
class SpareRows {
public:
    void add(const config::TextLines& lines) {
        first_line_ = count_++ == 0 ? lines.line_number() : first_line_;
    }

    /// Empty if there are none. `rows` is their name, such as "links".
    std::string describe(std::uint64_t counted, std::string_view rows) const;

private:
    std::uint64_t count_ = 0;
    std::size_t first_line_ = 0;
};

}  // namespace spindrift::apps
