#include "apps/report/page.hpp"

#include <cmath>
#include <fstream>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace spindrift::apps::report {

// From embed.py.
extern const char page_head[];
extern const char page_tail[];

std::string page_around(const Json& data) {
    std::string page = page_head;
    // Without a `<`, no name can end the element that holds the data, or begin a comment in it.
    for (const char letter : data.dump(-1, ' ', false, Json::error_handler_t::replace)) {
        page += letter == '<' ? std::string_view{"\\u003c"} : std::string_view{&letter, 1};
    }
    return page + page_tail;
}

Json data_in(const std::filesystem::path& page) {
    std::error_code absent;
    if (!std::filesystem::is_regular_file(page, absent)) {
        return {};
    }
    std::ifstream file{page, std::ios::binary};
    // Another version's page has a head of another length.
    const std::string_view head{page_head};
    const std::string_view tag = head.substr(head.rfind('<') + 1);
    std::string text;
    while (std::getline(file, text, '<') && !text.starts_with(tag)) {
    }
    text.erase(0, tag.size());
    return Json::parse(text, nullptr, false);
}

double rounded(double value, int digits) {
    if (std::abs(value) >= std::pow(10, digits - 1)) {
        return std::round(value);
    }
    return std::strtod(fmt::format("{:.{}g}", value, digits).c_str(), nullptr);
}

std::vector<std::size_t> spread_indexes(std::size_t count, std::size_t most) {
    std::vector<std::size_t> indexes(std::min(count, most));
    for (std::size_t i = 1; i < indexes.size(); ++i) {
        indexes[i] = i * (count - 1) / (indexes.size() - 1);
    }
    return indexes;
}

}  // namespace spindrift::apps::report
