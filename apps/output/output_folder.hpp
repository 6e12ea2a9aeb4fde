// The folder that a run's results go to. It holds those of one run, and never loses a file of the user's.
#pragma once

#include <set>
#include <span>

#include "apps/output/own_files.hpp"
#include "common/os/descriptor.hpp"

namespace spindrift::apps {

/// A run's files are drafts in a hidden folder until all are on the disk. Only then do they take the place of
/// the earlier result.
class OutputFolder {
public:
    struct File {
        std::string name;
        std::string text;
    };

    /// All that a run will write and read.
    struct Claims {
        /// The names that `write` will get.
        std::vector<std::string> results;
        /// The names of the files that it will make in `drafts`.
        std::set<std::string> captures;
        /// Paths of the user's choice, which it will write at their `draft_of`.
        std::vector<std::filesystem::path> recordings;
        /// The same, but written where they are, as DPDK does.
        std::vector<std::filesystem::path> streams;
        std::vector<std::filesystem::path> inputs;
    };

    /// Creates it, locks it and tries it out, so that a long run does not end with nowhere to write. Throws
    /// `config::Error`, also if a claim is on a file of the user's.
    OutputFolder(const std::filesystem::path& path, Claims claims);
    OutputFolder(const OutputFolder&) = delete;
    OutputFolder& operator=(const OutputFolder&) = delete;
    ~OutputFolder();

    const std::filesystem::path& path() const { return path_; }
    std::filesystem::path drafts() const;
    std::filesystem::path draft_of(const std::filesystem::path& recording) const;

    /// Throws `config::Error` if a run may not write files of these names.
    void check(const std::set<std::string>& names) const;

    /// For a live run, whose captures people watch: puts them in place, unless that would cost a result.
    void offer_captures();
    /// If these are other captures than so far, someone is waiting for them: the earlier result makes way.
    void change_captures(std::set<std::string> names);

    /// Renames the earlier results that have been edited or damaged, so that they stop no run.
    void set_changed_files_aside() const;

    /// Ends the run. Throws `std::runtime_error`, with the path and the cause, and then has replaced nothing.
    void write(std::span<const File> files);

private:
    /// From the name of each file to its draft.
    using Moves = std::map<std::string, std::filesystem::path>;

    void check_file(const std::string& name) const;
    void claim_named_files();
    bool is_input(const std::string& name) const;
    void show_captures();
    Moves drafted() const;
    void put_in_place(const Moves& moves, OwnFiles next);
    std::filesystem::path draft_list(const OwnFiles& files) const;

    std::filesystem::path path_;
    /// The same without links, which is what names are relative to.
    std::filesystem::path root_;
    Claims claims_;
    OwnFiles own_;
    std::vector<os::Descriptor> locks_;
    Moves recordings_;
    /// This run's captures that are in place already.
    std::set<std::string> shown_;
    bool keeps_drafts_ = false;
};

}  // namespace spindrift::apps
