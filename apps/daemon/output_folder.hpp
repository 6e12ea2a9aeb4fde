// The folder that a run's results go to.
#pragma once

#include <filesystem>
#include <span>
#include <string>

namespace spindrift::apps {

/// Both functions throw `std::runtime_error`, with the path and the cause.
class OutputFolder {
public:
    struct File {
        std::string name;
        std::string text;
    };

    /// Creates it and tries it out, so that a long run does not end with nowhere to write.
    explicit OutputFolder(std::filesystem::path path);

    const std::filesystem::path& path() const { return path_; }

    /// No file is replaced until all are on the disk, so a full one leaves earlier results whole.
    void write(std::span<const File> files) const;

private:
    std::filesystem::path path_;
};

}  // namespace spindrift::apps
