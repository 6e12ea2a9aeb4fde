// Tells the rows of a flow or CDF file from the titles, header and prose around them.
#pragma once

#include <functional>

#include "common/config/text_lines.hpp"

namespace spindrift::apps {

/// Whether there is such a field, and it begins like a number or is an address.
bool has_data(const config::TextLines& lines, std::size_t field);

/// A row with a slip in it must still count as a row, so that it is refused and not passed over as prose.
bool is_mostly_data(const config::TextLines& lines);

struct Header {
    /// Of each column, in lower case, without punctuation.
    using Words = std::vector<std::string>;

    /// At the header itself.
    config::TextLines line;
    /// At the first row.
    config::TextLines rows;
    std::vector<Words> names;
    /// From a row of units below it. As long as `names`.
    std::vector<Words> units;
};

/// Of each field of the current line.
std::vector<Header::Words> words_of(const config::TextLines& lines);

/// The last line above the rows that `is_header` accepts. It is given the names alone.
std::optional<Header> find_header(config::TextLines lines,
                                  const std::function<bool(const Header&)>& is_header);

/// Visits the rows from the current line on, until `visit` gives false. Prose may follow them, but not stand
/// between them.
void for_each_row(config::TextLines& lines, const std::function<bool(const config::TextLines&)>& is_row,
                  const std::function<bool()>& visit);

}  // namespace spindrift::apps
