// Tables, for the terminal and as CSV.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace spindrift::apps {

using Row = std::vector<std::string>;

/// The first row is the header. Columns of text are aligned left, and the others right.
std::string format_table(const std::vector<Row>& rows, const std::vector<bool>& is_text = {true});

/// A CSV field. A spreadsheet would take some texts for formulas, even in quotes, unless an apostrophe comes
/// first.
std::string csv_text(std::string_view raw);

}  // namespace spindrift::apps
