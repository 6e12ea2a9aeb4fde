#include "apps/traffic/results.hpp"

namespace spindrift::apps::workload {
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
    return completed > 0 || last_completion > first_post.value_or(Time::never())
               ? std::optional{last_completion - *first_post}
               : std::nullopt;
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

void ServedResult::merge(const ServedResult& other) {
    flows += other.flows;
    failed_flows += other.failed_flows;
    refused_flows += other.refused_flows;
    memory_bytes += other.memory_bytes;
    bytes += other.bytes;
    if (other.corrupt_bytes) {
        corrupt_bytes = corrupt_bytes.value_or(0) + *other.corrupt_bytes;
    }
    for (const std::string& error : other.errors) {
        add_error(errors, error);
    }
    arrivals.insert(arrivals.end(), other.arrivals.begin(), other.arrivals.end());
}

}  // namespace spindrift::apps::workload
