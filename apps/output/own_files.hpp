// The files that runs have written, so that they can be told from the user's.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace spindrift::apps {

/// Files are named relative to an output folder.
class OwnFiles {
public:
    struct Entry {
        /// It goes with its run's other results. A file whose path the user chose is only ever replaced.
        bool is_result = true;
        /// Without one, as while it grows, a file is known by how it begins.
        std::optional<std::uint64_t> digest;
    };

    /// Reads `list`. If there is none, it takes the files of a result that the folder holds without one.
    OwnFiles(std::filesystem::path folder, const std::filesystem::path& list);

    /// Whether that file is there, and as a run left it.
    bool has(const std::string& name) const;
    std::vector<std::string> results() const;

    /// As a program's log is. No link leads there.
    bool is_in_subfolder(const std::string& name) const;

    void add(const std::string& name, const Entry& entry) { entries_[name] = entry; }
    void forget_results();

    /// What the constructor reads.
    std::string list() const;

    /// One name for each file, whatever links lead to it.
    std::string name_of(const std::filesystem::path& file) const;

    /// Empty if the file cannot be read.
    static std::optional<std::uint64_t> digest_of(const std::filesystem::path& file);

private:
    void recognise_result();

    std::filesystem::path folder_;
    std::map<std::string, Entry> entries_;
};

}  // namespace spindrift::apps
