// report.html is one fixed page around JSON data, from which the scripts in page/ draw everything.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

namespace spindrift::apps::report {

using Json = nlohmann::json;

std::string page_around(const Json& data);

/// Not an object if the file is absent or damaged.
Json data_in(const std::filesystem::path& page);

/// To the digits that the page shows, which keeps it small. Those before the point all stay.
double rounded(double value, int digits = 4);

/// At most `most` of the indexes below `count`, evenly spread, with the first and the last. `most` exceeds 1.
std::vector<std::size_t> spread_indexes(std::size_t count, std::size_t most);

}  // namespace spindrift::apps::report
