// What `verbs_cases NAME [NUMBER]...` can do. A case ends the program with status 1 if an expectation fails.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string_view>
#include <vector>

namespace spindrift::test {

using Numbers = std::vector<std::uint64_t>;
using Cases = std::map<std::string_view, void (*)(const Numbers&)>;

Cases cm_cases();
Cases fork_cases();
Cases queue_cases();
Cases sharing_cases();
Cases window_cases();
void make_noise(const Numbers& numbers);

template <typename Value>
Value require(Value value, const char* text, const char* file, int line) {
    if (!value) {
        std::fprintf(stderr, "%s:%d: expected %s (errno is %m)\n", file, line, text);
        std::_Exit(1);
    }
    return value;
}

}  // namespace spindrift::test

/// Gives the value, unless that is false or null.
#define REQUIRE(...) spindrift::test::require((__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)
