#include "apps/daemon/output_folder.hpp"

#include <cstring>
#include <list>

#include <fmt/core.h>
#include <unistd.h>

namespace spindrift::apps {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail(const fs::path& path, std::string_view cause) {
    throw std::runtime_error{fmt::format("cannot write {}: {}", path.string(), cause)};
}

/// A file beside its final place, which is removed unless it is put there.
class Draft {
public:
    explicit Draft(fs::path target)
        : target_(std::move(target)),
          path_(target_.parent_path() / fmt::format(".{}.{}", target_.filename().string(), getpid())) {}
    Draft(const Draft&) = delete;
    Draft& operator=(const Draft&) = delete;

    ~Draft() {
        std::error_code ignored;
        fs::remove(path_, ignored);
    }

    /// Gives the reason if it fails.
    const char* write(std::string_view text) const {
        std::FILE* const file = std::fopen(path_.c_str(), "wb");
        if (file == nullptr) {
            return std::strerror(errno);
        }
        const bool is_written = std::fwrite(text.data(), 1, text.size(), file) == text.size() &&
                                std::fflush(file) == 0 && fsync(fileno(file)) == 0;
        const int cause = errno;
        const bool is_closed = std::fclose(file) == 0;
        return is_written && is_closed ? nullptr : std::strerror(is_written ? errno : cause);
    }

    void put_in_place() const {
        std::error_code error;
        fs::rename(path_, target_, error);
        if (error) {
            fail(target_, error.message());
        }
    }

private:
    fs::path target_;
    fs::path path_;
};

}  // namespace

OutputFolder::OutputFolder(fs::path path) : path_(std::move(path)) {
    std::error_code error;
    fs::create_directories(path_, error);
    const char* const cause = error ? std::strerror(error.value()) : Draft{path_ / "trial"}.write("trial\n");
    if (cause != nullptr) {
        throw std::runtime_error{fmt::format(
            "cannot write results to {}: {}; choose another folder with --out", path_.string(), cause)};
    }
}

void OutputFolder::write(std::span<const File> files) const {
    std::list<Draft> drafts;
    for (const File& file : files) {
        if (const char* cause = drafts.emplace_back(path_ / file.name).write(file.text)) {
            fail(path_ / file.name, cause);
        }
    }
    for (const Draft& draft : drafts) {
        draft.put_in_place();
    }
}

}  // namespace spindrift::apps
