// libFuzzer's entry points.
#include "tests/fuzz/target.hpp"

#include <csignal>
#include <filesystem>
#include <fstream>

#include <sys/time.h>

#include "common/core/random.hpp"

namespace spindrift::fuzz {
namespace {

namespace fs = std::filesystem;

struct ScratchFolder {
    ScratchFolder() {
        require(mkdtemp(path.data()) != nullptr, "there is a temporary folder");
        setenv("SPINDRIFT_RUN_DIR", path.c_str(), 1);
        setenv("RUNTIME_DIRECTORY", path.c_str(), 1);  // DPDK's
    }
    ~ScratchFolder() {
        std::error_code ignored;
        fs::remove_all(path, ignored);
    }

    std::string path = fs::temp_directory_path() / "spindrift-fuzz-XXXXXX";
};

/// libFuzzer's own limit is in wall time, which a busy machine uses up.
void limit_cpu_time(std::time_t seconds) {
    const itimerval limit{.it_value = {.tv_sec = seconds}};
    setitimer(ITIMER_PROF, &limit, nullptr);
}

/// The seeds are one more corpus, behind the caller's. Without one of those, files are being replayed.
void add_seeds(std::vector<char*>& arguments) {
    static std::string folder = scratch_path("seeds");
    if (std::ranges::none_of(arguments, [](const char* argument) { return fs::is_directory(argument); })) {
        return;
    }
    fs::create_directory(folder);
    int count = 0;
    for (const std::string& seed : seeds()) {
        write_scratch("seeds/" + std::to_string(count++), seed);
    }
    arguments.push_back(folder.data());
}

}  // namespace

std::vector<std::string> random_seeds() {
    Random random{1};
    std::vector<std::string> all(96);
    for (std::string& seed : all) {
        // Small bytes make tame choices, and so let a connection live long enough to get somewhere.
        const std::uint64_t bound = random.chance(0.5) ? 256 : 90;
        seed.resize(64 + random.below(1000));
        std::ranges::generate(seed, [&] { return static_cast<char>(random.below(bound)); });
    }
    return all;
}

void require(bool holds, std::string_view claim, std::source_location where) {
    if (!holds) {
        std::fprintf(stderr, "%s:%u: it does not hold that %s\n", where.file_name(), where.line(),
                     std::string{claim}.c_str());
        std::abort();
    }
}

std::string scratch_path(std::string_view name) {
    static const ScratchFolder folder;
    return folder.path + '/' + std::string{name};
}

std::string write_scratch(std::string_view name, std::string_view content) {
    std::string path = scratch_path(name);
    // Some file systems write a truncated file out at once.
    std::remove(path.c_str());
    require((std::ofstream{path, std::ios::binary} << content << std::flush).good(), "a file can be written");
    return path;
}

bool stays_in_folder(std::string_view text) {
    unsigned char before = 0;
    for (const char letter : text) {
        const bool is_escape = before == '\\' && (letter == 'u' || letter == 'U' || letter == 'x');
        if (is_escape || (letter == '/' && std::isalnum(before) == 0 && before != ':')) {
            return false;
        }
        before = letter;
    }
    return true;
}

}  // namespace spindrift::fuzz

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
    static std::vector<char*> arguments{*argv, *argv + *argc};
    spindrift::fuzz::add_seeds(arguments);
    *argc = static_cast<int>(arguments.size());
    arguments.push_back(nullptr);
    *argv = arguments.data();
    std::signal(SIGPROF, [](int /*number*/) { std::abort(); });
    return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    constexpr std::time_t hang_seconds = 60;
    spindrift::fuzz::Input input{{reinterpret_cast<const char*>(data), size}};
    spindrift::fuzz::limit_cpu_time(hang_seconds);
    spindrift::fuzz::run(input);
    spindrift::fuzz::limit_cpu_time(0);
    return 0;
}
// NOLINTEND(readability-identifier-naming)
