// Numbers as spreadsheets save them: "1,234.5", "1.234,5" or "1 234,5".
#pragma once

#include <string>
#include <string_view>

namespace spindrift::config {

/// With ASCII digits, and no spaces between its thousands.
std::string plain_digits(std::string text);

/// Whether `mark` may be what stands between the thousands of this number.
bool may_group_thousands(std::string_view text, char mark);

/// '.' or ',', if the number can be read in only one way. Otherwise 0, as for "12" and "1,234".
char decimal_mark_of(std::string_view text);

}  // namespace spindrift::config
