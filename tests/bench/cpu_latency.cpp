// Bounces a cache line between two CPUs. For each line of input, it prints the nanoseconds of a round trip:
//
//     cpu_latency CPU CPU
//
// It never sleeps, since a virtual CPU that does may wake up elsewhere.
#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <thread>

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

namespace {

alignas(64) std::atomic<bool> is_away;

void run_on(int cpu) {
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    if (sched_setaffinity(0, sizeof set, &set) != 0) {
        throw std::runtime_error{"cannot run on CPU " + std::to_string(cpu)};
    }
}

void hit(bool away) {
    while (is_away.load(std::memory_order_acquire) == away) {
    }
    is_away.store(away, std::memory_order_release);
}

double median_round_trip() {
    constexpr int trips = 200;
    std::array<double, 9> samples{};
    for (double& sample : samples) {
        const auto start = std::chrono::steady_clock::now();
        for (int trip = 0; trip < trips; ++trip) {
            hit(true);
        }
        sample = std::chrono::duration<double, std::nano>{std::chrono::steady_clock::now() - start}.count();
    }
    std::ranges::sort(samples);
    return samples[samples.size() / 2] / trips;
}

}  // namespace

int main(int argc, char** argv) try {
    if (argc != 3 || std::stoi(argv[1]) == std::stoi(argv[2])) {
        throw std::invalid_argument{"expected two different CPUs"};
    }
    run_on(std::stoi(argv[2]));
    std::thread{[] {
        while (true) {
            hit(false);
        }
    }}.detach();
    run_on(std::stoi(argv[1]));
    fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK);
    for (char letter = 0; read(STDIN_FILENO, &letter, 1) != 0; letter = 0) {
        if (letter == '\n') {
            std::printf("%.0f\n", median_round_trip());
            std::fflush(stdout);
        }
    }
    return 0;
} catch (const std::exception& error) {
    std::fprintf(stderr, "cpu_latency: %s\n", error.what());
    return 2;
}
