#include "apps/output/own_files.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <iomanip>
#include <sstream>

#include <isa-l/crc64.h>
#include <nlohmann/json.hpp>

namespace spindrift::apps {
namespace {

namespace fs = std::filesystem;

struct Signature {
    std::string_view name;
    std::string_view start;
    std::string_view further_on;
    /// In the last line.
    std::string_view end;
};

constexpr auto signatures = std::to_array<Signature>({
    {"summary.json", "{\n  \"format\": ", ",\n  \"version\": "},
    {"compare.csv", "", "seed,workload,status,messages,completed,"},
    {"config.toml", "name = \"", "\nshaper_slack = "},
    {"flows.csv", "workload,src,dst,bytes,start_us,fct_us,ideal_us,status\n"},
    {"nodes.csv", "node,kind,rx_packets,"},
    {"ports.csv", "node,port,rx_packets,"},
    {"queues.csv", "node,port,priority,"},
    {"report.html", "<!DOCTYPE html>", "<title>Spindrift</title>"},
    {"run.log", "", "", " info: results are in "},
    {"series.csv", "time_us,kind,name,goodput_gbps,"},
    {"shares.csv", "time_us,kind,tenant,workload,qp,"},
    {"timeline.json", R"({"otherData":{"by":"Spindrift"},)"},
    {"timing.json", "{\n  \"startup_s\": "},
});

bool is_plain_file(const fs::path& file) {
    std::error_code absent;
    return fs::is_regular_file(fs::symlink_status(file, absent));
}

std::optional<std::string> head_of(const fs::path& file) {
    if (!is_plain_file(file)) {
        return std::nullopt;
    }
    constexpr std::uintmax_t longest_config = 4U << 20;
    std::string head(std::min(fs::file_size(file), longest_config), '\0');
    if (!std::ifstream{file, std::ios::binary}.read(head.data(), std::ssize(head))) {
        return std::nullopt;
    }
    return head;
}

/// Any file without a signature of its own is a capture, with nanosecond times.
bool has_signature(const fs::path& file) {
    const std::optional<std::string> head = head_of(file);
    if (!head) {
        return false;
    }
    const auto* known = std::ranges::find(signatures, file.filename().string(), &Signature::name);
    if (known == signatures.end()) {
        return head->empty() || head->starts_with("\x4d\x3c\xb2\xa1");
    }
    const std::size_t last_line = head->rfind('\n', head->size() - 2) + 1;
    return head->starts_with(known->start) && head->find(known->further_on) != std::string::npos &&
           head->find(known->end, last_line) != std::string::npos;
}

/// A run's only comments are `# key: why it is not set`.
bool has_notes(const fs::path& config) {
    std::ifstream lines{config};
    for (std::string line; std::getline(lines, line);) {
        const std::size_t mark = line.find('#', line.rfind('"') + 1);
        const std::size_t key_end = line.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_", 2);
        if (line.starts_with('#') ? key_end == std::string::npos || line.substr(key_end, 2) != ": "
                                  : mark != std::string::npos) {
            return true;
        }
    }
    return false;
}

/// Of the completed messages.
struct Totals {
    double messages = 0;
    double bytes = 0;
    double fct_us = 0;
};

/// Empty if a row of flows.csv is not as a run writes it.
std::optional<Totals> totals_of_rows(const fs::path& flows) {
    constexpr std::array<std::string_view, 5> outcomes{"ok", "corrupt", "failed", "stuck", "unfinished"};
    Totals totals;
    std::ifstream lines{flows};
    std::string line;
    for (std::getline(lines, line); std::getline(lines, line);) {
        // From the right, since a name may have commas.
        const auto take_cell = [&] {
            const std::size_t comma = line.rfind(',');
            std::string cell = line.substr(comma + 1);
            line.resize(comma == std::string::npos ? 0 : comma);
            return cell;
        };
        const auto [status, ideal, fct, start, bytes] =
            std::array{take_cell(), take_cell(), take_cell(), take_cell(), take_cell()};
        if (line.empty() || std::ranges::count(outcomes, status) == 0) {
            return std::nullopt;
        }
        if (!fct.empty()) {
            totals.messages += 1;
            totals.bytes += std::strtod(bytes.c_str(), nullptr);
            totals.fct_us += std::strtod(fct.c_str(), nullptr);
        }
    }
    return totals;
}

bool flows_match_summary(const fs::path& folder) try {
    using Json = nlohmann::json;
    constexpr double most_stream_rows = 100'000;
    const auto is_needed = [](int depth, Json::parse_event_t event, const Json& parsed) {
        return depth != 1 || event != Json::parse_event_t::key || parsed == "workloads";
    };
    const Json summary = Json::parse(std::ifstream{folder / "summary.json"}, is_needed);
    const std::optional<Totals> rows = totals_of_rows(folder / "flows.csv");
    if (!rows) {
        return false;
    }
    Totals stated;
    for (const Json& workload : summary.at("workloads")) {
        const auto completed = workload.at("completed").get<double>();
        if (workload.at("kind") == "stream" && workload.at("messages").get<double>() > most_stream_rows) {
            return true;
        }
        stated.messages += completed;
        stated.bytes += workload.at("bytes").get<double>();
        stated.fct_us += completed > 0 ? completed * workload.at("fct_us").at("mean").get<double>() : 0;
    }
    const auto is_near = [](double one, double other, double slack) {
        return std::abs(one - other) <= slack + other * 1e-9;
    };
    return rows->messages == stated.messages && is_near(rows->bytes, stated.bytes, 0) &&
           is_near(rows->fct_us, stated.fct_us, stated.messages * 1e-5);
} catch (const nlohmann::json::exception&) {
    return false;
}

/// Times do not survive a copy, so the two files that people edit most are checked more closely.
bool looks_unedited(const fs::path& file) {
    return has_signature(file) && (file.filename() != "config.toml" || !has_notes(file)) &&
           (file.filename() != "flows.csv" || flows_match_summary(file.parent_path()));
}

/// Every version that keeps a list also reports stalls.
bool is_older_than_lists(const fs::path& last_file) {
    return has_signature(last_file) &&
           head_of(last_file).value_or("").find("stalled_us") == std::string::npos;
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
    const bool has_list = lines.is_open();
    for (std::string kind, digest, name; lines >> kind >> digest >> std::quoted(name);) {
        add(name, {kind == "result",
                   digest == "-" ? std::nullopt : std::optional{std::strtoull(digest.c_str(), nullptr, 16)}});
    }
    // One file alone may have been cut down by its user.
    const auto is_unlisted = [&](const char* last, const char* companion) {
        return is_older_than_lists(folder_ / last) && !has(last) && has_signature(folder_ / companion) &&
               !has(companion);
    };
    if (!has_list || is_unlisted("summary.json", "config.toml") ||
        is_unlisted("compare.csv", "report.html")) {
        recognise_result();
    }
}

/// Version 0.1.0 neither kept a list nor updated one, and a copy made with `cp *` has none.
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
        const fs::path path = folder_ / file;
        if (!ended || !looks_unedited(path)) {
            return;
        }
        // So has an earlier one that differs from the list.
        const auto later_by = fs::last_write_time(path) - *ended;
        if (later_by <= slack && (later_by >= -slack || !entries_.contains(name_of(path)))) {
            add(name_of(path), {is_result, digest_of(path)});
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
        if (entry.is_result && (name.find('/') == std::string::npos || is_in_subfolder(name))) {
            names.push_back(name);
        }
    }
    return names;
}

bool OwnFiles::is_in_subfolder(const std::string& name) const {
    return std::ranges::count(name, '/') == 1 && !name.starts_with('.') && name_of(folder_ / name) == name;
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
        // ISA-L's faster one takes PCLMUL for granted, which some virtual CPUs lack.
        crc =
            crc64_ecma_refl_base(crc, reinterpret_cast<const unsigned char*>(block.data()), stream.gcount());
    }
    return stream.eof() ? std::optional{crc} : std::nullopt;
}

}  // namespace spindrift::apps
