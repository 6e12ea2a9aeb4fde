#include "apps/input/size_units.hpp"

#include <algorithm>
#include <cmath>

#include "common/config/read_file.hpp"

namespace spindrift::apps {
namespace {

using Names = std::initializer_list<std::string_view>;

const Names packet_names{"packets", "pkts", "mtu", "mtus", "mss", "segments", "frames"};
const Names scale_names{"thousand", "thousands", "million", "millions", "x1000",
                        "log",      "log2",      "log10",   "ln"};

bool is_among(std::string_view word, Names names) {
    return std::ranges::count(names, word) > 0;
}

/// 1000 for "k" and "kilo", 1024 for "ki" and "kibi", and so on.
std::optional<double> factor_of(std::string_view prefix) {
    constexpr std::array<std::array<std::string_view, 4>, 4> prefixes{{{"k", "kilo", "ki", "kibi"},
                                                                       {"m", "mega", "mi", "mebi"},
                                                                       {"g", "giga", "gi", "gibi"},
                                                                       {"t", "tera", "ti", "tebi"}}};
    for (std::size_t step = 0; step < prefixes.size(); ++step) {
        if (const auto* found = std::ranges::find(prefixes[step], prefix); found != prefixes[step].end()) {
            return std::pow(found - prefixes[step].begin() < 2 ? 1000 : 1024, step + 1);
        }
    }
    return prefix.empty() ? std::optional{1.0} : std::nullopt;
}

std::optional<double> bytes_of(std::string_view word) {
    // "sizeInKB" is not split into its words.
    for (const std::string_view lead : {"flow", "size", "in"}) {
        word.remove_prefix(word.starts_with(lead) ? lead.size() : 0);
    }
    for (const std::string_view base : {"bytes", "byte", "octets", "bits", "bit", "bs", "b"}) {
        if (const auto factor =
                word.ends_with(base) ? factor_of(word.substr(0, word.size() - base.size())) : std::nullopt) {
            return base.starts_with("bit") ? *factor / 8 : *factor;
        }
    }
    return std::nullopt;
}

bool is_figure(const std::string& word) {
    return word.front() >= '0' && word.front() <= '9';
}

}  // namespace

std::optional<SizeUnit> size_unit_in(const Header::Words& words) {
    std::optional<SizeUnit> unit;
    std::optional<SizeUnit> packets;
    for (std::size_t i = 0; i < words.size(); ++i) {
        std::string word = words[i];
        const std::string next = i + 1 < words.size() ? words[i + 1] : "";
        if (factor_of(word) && (bytes_of(next) == 1 || next.starts_with("bit"))) {
            word += words[++i];
        }
        const std::optional<double> bytes = bytes_of(word);
        const bool is_lone_prefix = i > 0 && next.empty() && factor_of(word);
        if (is_among(word, scale_names) || is_lone_prefix || (bytes && unit && unit->bytes != *bytes)) {
            return SizeUnit{SizeUnit::Kind::unknown, word};
        }
        if (bytes) {
            unit = {SizeUnit::Kind::bytes, word, *bytes};
        } else if (is_among(word, packet_names) ||
                   (is_among(word, {"packet", "pkt"}) && !is_among(next, {"size", "sizes", "length"}))) {
            packets = {SizeUnit::Kind::packets, word};
        }
    }
    return unit ? unit : packets;
}

Header::Words words_in_line(const config::TextLines& lines) {
    Header::Words all;
    for (const Header::Words& words : words_of(lines)) {
        all.insert(all.end(), words.begin(), words.end());
    }
    return all;
}

config::TextLines cdf_lines(const std::filesystem::path& file, Bytes max_size) {
    std::optional<std::string> whole = config::read_file(file, max_size);
    if (!whole) {
        // This refuses it, and names the limit.
        return config::TextLines::from_file(file, max_size);
    }
    std::string& text = *whole;
    constexpr std::size_t most_words = 6;
    constexpr std::string_view blanks_and_bom = " \t\r\n\xef\xbb\xbf";
    for (std::size_t start = text.find_first_not_of(blanks_and_bom);
         start != std::string::npos && text[start] == '#';) {
        const std::size_t end = text.find_first_of("\r\n", start);
        const std::string comment = text.substr(start + 1, end - start - 1);
        if (comment.size() < 100 && comment.find('\0') == std::string::npos) {
            auto line = config::TextLines::from_text(comment);
            line.next();
            const Header::Words words = words_in_line(line);
            const auto unit = size_unit_in(words);
            if (unit && !unit->is_byte() && unit->kind != SizeUnit::Kind::unknown &&
                words.size() <= most_words && std::ranges::none_of(words, is_figure)) {
                text[start] = ' ';
            }
        }
        start = text.find_first_not_of(blanks_and_bom, end);
    }
    return config::TextLines::from_text(std::move(text), file);
}

}  // namespace spindrift::apps
