#include "common/config/numerals.hpp"

#include <algorithm>

#include <boost/algorithm/string/replace.hpp>

namespace spindrift::config {

std::string plain_digits(std::string text) {
    if (std::ranges::any_of(text, [](unsigned char letter) { return letter >= 0x80; })) {
        for (const char* no_break_space : {"\u00a0", "\u202f"}) {
            boost::replace_all(text, no_break_space, " ");
        }
        for (char digit = 0; digit < 10; ++digit) {
            std::string full_width = "\uff10";
            full_width.back() = static_cast<char>(full_width.back() + digit);
            boost::replace_all(text, full_width, std::to_string(digit));
        }
    }
    if (may_group_thousands(text, ' ')) {
        std::erase(text, ' ');
    }
    return text;
}

bool may_group_thousands(std::string_view text, char mark) {
    const auto digits_end = [&](std::size_t from) {
        while (from < text.size() && text[from] >= '0' && text[from] <= '9') {
            ++from;
        }
        return from;
    };
    std::size_t at = digits_end(0);
    if (at == 0 || at > 3 || at == text.size() || text[at] != mark || text.front() == '0') {
        return false;
    }
    for (; at < text.size() && text[at] == mark; at += 4) {
        if (digits_end(at + 1) != at + 4) {
            return false;
        }
    }
    return at == text.size() || text[at] == '.' || text[at] == ',';
}

char decimal_mark_of(std::string_view text) {
    const std::size_t last = text.find_last_of(".,");
    if (last == std::string_view::npos ||
        text.find_first_not_of("0123456789.,eE+-%") != std::string_view::npos) {
        return 0;
    }
    const char mark = text[last];
    const bool may_group = may_group_thousands(text, mark);
    if (text.find(mark) == last) {
        return may_group ? '\0' : mark;
    }
    const char other = mark == '.' ? ',' : '.';
    return may_group ? other : '\0';
}

}  // namespace spindrift::config
