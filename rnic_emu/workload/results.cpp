#include "rnic_emu/workload/results.hpp"

namespace spindrift::rnic::workload {
namespace {

std::optional<Result::Window> measured(const Result& result) {
    const auto span = result.window ? result.window->length : result.completion_time().value_or(Duration{});
    if (span <= Duration{}) {
        return std::nullopt;
    }
    return result.window.value_or(Result::Window{span, result.bytes, result.completed});
}

}  // namespace

std::optional<Duration> Result::completion_time() const {
    return completed > 0 ? std::optional{last_completion - *first_post} : std::nullopt;
}

std::optional<double> Result::goodput_gbps() const {
    const auto over = measured(*this);
    return over ? std::optional{static_cast<double>(over->bytes) * 8e-9 / over->length.seconds()}
                : std::nullopt;
}

std::optional<double> Result::messages_per_second() const {
    const auto over = measured(*this);
    return over ? std::optional{static_cast<double>(over->messages) / over->length.seconds()} : std::nullopt;
}

}  // namespace spindrift::rnic::workload
