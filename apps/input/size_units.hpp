// The unit of size that a column's name, or a title, gives in words.
#pragma once

#include "apps/input/file_rows.hpp"

namespace spindrift::apps {

struct SizeUnit {
    enum class Kind : std::uint8_t { bytes, packets, unknown };

    Kind kind = Kind::bytes;
    /// As it is spelt, in lower case.
    std::string word;
    double bytes = 1;

    bool is_byte() const { return kind == Kind::bytes && bytes == 1; }
};

/// Empty if there is none. It is `unknown` if there are two, or a scale such as "thousands" or "log".
std::optional<SizeUnit> size_unit_in(const Header::Words& words);

/// All the words of the current line.
Header::Words words_in_line(const config::TextLines& lines);

/// A comment at the top that gives a unit, as numpy's `# size_KB cdf` does, is one of the lines.
config::TextLines cdf_lines(const std::filesystem::path& file, Bytes max_size);

}  // namespace spindrift::apps
