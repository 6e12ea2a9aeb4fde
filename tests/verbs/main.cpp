#include "tests/verbs/cases.hpp"

int main(int count, char** words) {
    using namespace spindrift::test;
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    Cases cases{{"noise", make_noise}};
    cases.merge(cm_cases());
    cases.merge(fork_cases());
    cases.merge(queue_cases());
    cases.merge(sharing_cases());
    cases.merge(window_cases());
    REQUIRE(count > 1 && cases.contains(words[1]));
    Numbers numbers;
    for (int index = 2; index < count; ++index) {
        numbers.push_back(std::strtoull(words[index], nullptr, 10));
    }
    cases.find(words[1])->second(numbers);
    std::puts("passed");
    // As many programs do, it leaves the cleaning up to the RNIC.
    std::_Exit(0);
}
