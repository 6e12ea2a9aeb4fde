#include "apps/daemon/own_files.hpp"

#include <algorithm>
#include <array>
#include <fstream>
#include <iomanip>
#include <sstream>

#include <isa-l/crc64.h>

namespace spindrift::apps {
namespace {

namespace fs = std::filesystem;

struct Signature {
    std::string_view name;
    std::string_view start;
    std::string_view further_on;
};

constexpr auto signatures = std::to_array<Signature>({
    {"summary.json", "{\n  \"format\": 1,\n  \"version\": "},
    {"compare.csv", "", "seed,workload,status,messages,completed,"},
    {"config.toml", "name = \"", "\nshaper_slack = "},
    {"flows.csv", "workload,src,dst,bytes,start_us,fct_us,ideal_us,status\n"},
    {"report.html", "<!DOCTYPE html>", "<title>Spindrift</title>"},
    {"run.log"},
    {"series.csv", "time_us,kind,name,goodput_gbps,"},
    {"shares.csv", "time_us,kind,tenant,workload,qp,"},
    {"timing.json", "{\n  \"startup_s\": "},
});

bool is_plain_file(const fs::path& file) {
    std::error_code absent;
    return fs::is_regular_file(fs::symlink_status(file, absent));
}

/// Any file without a signature of its own is a capture, with nanosecond times.
bool has_signature(const fs::path& file) {
    if (!is_plain_file(file)) {
        return false;
    }
    constexpr std::uintmax_t longest_config = 4U << 20;
    std::string head(std::min(fs::file_size(file), longest_config), '\0');
    if (!std::ifstream{file, std::ios::binary}.read(head.data(), std::ssize(head))) {
        return false;
    }
    const auto* known = std::ranges::find(signatures, file.filename().string(), &Signature::name);
    return known != signatures.end()
               ? head.starts_with(known->start) && head.find(known->further_on) != std::string::npos
               : head.empty() || head.starts_with("\x4d\x3c\xb2\xa1");
}

/// The file that a line of an effective config has a run write, and whether it is a result.
std::optional<std::pair<fs::path, bool>> output_in(const std::string& line) {
    const auto text_after = [&](std::size_t start) {
        std::string text;
        std::istringstream rest{line.substr(start)};
        line[start] == '"' ? rest >> std::quoted(text) : std::getline(rest, text, ']');
        return text;
    };
    constexpr std::string_view capture = "[capture.";
    constexpr std::string_view record = "record = ";
    constexpr std::string_view device = "device = ";
    constexpr std::string_view tx_pcap = "tx_pcap=";
    if (line.starts_with(capture)) {
        return {{text_after(capture.size()) + ".pcap", true}};
    }
    if (line.starts_with(record)) {
        return {{text_after(record.size()), false}};
    }
    const std::string arguments = line.starts_with(device) ? text_after(device.size()) : "";
    if (const std::size_t key = arguments.find(tx_pcap); key != std::string::npos) {
        const std::size_t value = key + tx_pcap.size();
        return {{arguments.substr(value, arguments.find(',', value) - value), false}};
    }
    return std::nullopt;
}

}  // namespace

OwnFiles::OwnFiles(fs::path folder, const fs::path& list) : folder_(std::move(folder)) {
    std::ifstream lines{list};
    if (!lines) {
        recognise_result();
    }
    for (std::string kind, digest, name; lines >> kind >> digest >> std::quoted(name);) {
        add(name, {kind == "result",
                   digest == "-" ? std::nullopt : std::optional{std::strtoull(digest.c_str(), nullptr, 16)}});
    }
}

/// Version 0.1.0 kept no list, and a copy made with `cp *` has none.
void OwnFiles::recognise_result() {
    std::optional<fs::file_time_type> ended;
    for (const char* last : {"summary.json", "compare.csv"}) {
        if (has_signature(folder_ / last)) {
            ended = std::max(ended, std::optional{fs::last_write_time(folder_ / last)});
        }
    }
    const auto take = [&](const fs::path& file, bool is_result) {
        // A run writes its files together, so a later one has been edited.
        constexpr std::chrono::seconds slack{10};
        if (ended && has_signature(folder_ / file) && fs::last_write_time(folder_ / file) <= *ended + slack) {
            add(name_of(folder_ / file), {is_result});
        }
    };
    for (const Signature& signature : signatures) {
        take(signature.name, signature.name != "run.log");
    }
    if (entries_.contains("config.toml")) {
        std::ifstream config{folder_ / "config.toml"};
        for (std::string line; std::getline(config, line);) {
            if (const auto output = output_in(line)) {
                take(output->first, output->second);
            }
        }
    }
}

bool OwnFiles::has(const std::string& name) const {
    const auto entry = entries_.find(name);
    if (entry == entries_.end() || !is_plain_file(folder_ / name)) {
        return false;
    }
    return entry->second.digest ? digest_of(folder_ / name) == entry->second.digest
                                : has_signature(folder_ / name);
}

std::vector<std::string> OwnFiles::results() const {
    std::vector<std::string> names;
    for (const auto& [name, entry] : entries_) {
        // A list that came with someone else's folder must not reach out of it.
        if (entry.is_result && name.find('/') == std::string::npos) {
            names.push_back(name);
        }
    }
    return names;
}

void OwnFiles::forget_results() {
    std::erase_if(entries_, [&](const auto& each) {
        return each.second.is_result || !is_plain_file(folder_ / each.first);
    });
}

std::string OwnFiles::list() const {
    std::ostringstream text;
    for (const auto& [name, entry] : entries_) {
        text << (entry.is_result ? "result " : "named ") << std::hex;
        entry.digest ? text << *entry.digest : text << '-';
        text << ' ' << std::quoted(name) << '\n';
    }
    return text.str();
}

std::string OwnFiles::name_of(const fs::path& file) const {
    return fs::weakly_canonical(fs::absolute(file)).lexically_relative(folder_);
}

std::optional<std::uint64_t> OwnFiles::digest_of(const fs::path& file) {
    std::ifstream stream{file, std::ios::binary};
    std::string block(1U << 18, '\0');
    std::uint64_t crc = 0;
    while (stream) {
        stream.read(block.data(), std::ssize(block));
        crc = crc64_ecma_refl(crc, reinterpret_cast<const unsigned char*>(block.data()), stream.gcount());
    }
    return stream.eof() ? std::optional{crc} : std::nullopt;
}

}  // namespace spindrift::apps
