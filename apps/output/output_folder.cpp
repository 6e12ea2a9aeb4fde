#include "apps/output/output_folder.hpp"

#include <algorithm>
#include <cstring>

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>

#include "apps/cli/log.hpp"
#include "apps/output/output_upkeep.hpp"
#include "common/config/document.hpp"
#include "common/config/read_file.hpp"

namespace spindrift::apps {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view hidden = ".spindrift";
/// It is the first to go and the last to come, so that it vouches for the files beside it.
constexpr std::string_view last_file = "summary.json";

[[noreturn]] void fail(const fs::path& path) {
    throw std::runtime_error{fmt::format("cannot write {}: {}", path.string(), std::strerror(errno))};
}

fs::path list_in(const fs::path& folder) {
    return folder / hidden / "files";
}

bool is_there(const fs::path& path) {
    std::error_code absent;
    return fs::exists(fs::symlink_status(path, absent));
}

/// Such as a pipe or /dev/null, which has nothing to lose.
bool is_special(const fs::path& path) {
    std::error_code absent;
    return fs::is_other(path, absent);
}

bool is_among(std::span<const fs::path> files, const fs::path& file) {
    return std::ranges::any_of(files, [&](const fs::path& each) {
        std::error_code absent;
        return fs::equivalent(each, file, absent);
    });
}

/// A pipe cannot be read again.
bool holds(const fs::path& file, const std::string& text) {
    return fs::is_regular_file(file) && config::read_file(file, Bytes{text.size()}) == text;
}

void set_aside(const fs::path& file) {
    fs::path aside = file;
    while (is_there(aside)) {
        aside += ".changed";
    }
    fs::rename(file, aside);
    log::warning(fmt::format("{} is not known to be as a run left it, and is now {}", file.string(),
                             aside.filename().string()));
}

/// False if it fails, with the cause in `errno`.
bool write_text(const fs::path& path, std::string_view text) {
    const os::Descriptor file{
        open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666)};
    for (ssize_t count = 0; file && !text.empty(); text.remove_prefix(count)) {
        if (count = ::write(file.get(), text.data(), text.size()); count < 0) {
            return false;
        }
    }
    return file && fsync(file.get()) == 0;
}

/// The kernel ends a lock with its process, however that ends. On NFS it needs a file that is open to write.
os::Descriptor lock(const fs::path& file, const fs::path& subject) {
    os::Descriptor held{open(file.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666)};
    if (!held) {
        throw config::Error{fmt::format("cannot write {}: {}", subject.string(), std::strerror(errno))};
    }
    if (flock(held.get(), LOCK_EX | LOCK_NB) != 0) {
        if (errno == EWOULDBLOCK) {
            throw config::Error{fmt::format(
                "{} is in use by another run: wait for it, or choose another place", subject.string())};
        }
        log::warning(fmt::format("cannot lock {}: {}", subject.string(), std::strerror(errno)));
    }
    return held;
}

}  // namespace

OutputFolder::OutputFolder(const fs::path& path, Claims claims) try
    : path_(path),
      root_(fs::weakly_canonical(fs::absolute(path_))),
      claims_(std::move(claims)),
      own_(root_, list_in(root_)) {
    // Before anything is made, so that a refusal leaves no trace.
    check({claims_.results.begin(), claims_.results.end()});
    check(claims_.captures);
    if (!fs::is_directory(fs::symlink_status(root_ / hidden))) {
        check_file(std::string{hidden});
    }

    fs::create_directories(root_ / hidden);
    locks_.push_back(lock(root_ / hidden / "lock", path_));
    own_ = {root_, list_in(root_)};
    fs::remove_all(drafts());
    fs::create_directory(drafts());
    if (!write_text(drafts() / "trial", "trial\n")) {
        throw std::system_error{errno, std::generic_category()};
    }
    fs::remove(drafts() / "trial");
    claim_named_files();
} catch (const std::system_error& error) {
    throw config::Error{fmt::format("cannot write results to {}: {}; choose another folder with --out",
                                    path.string(), error.code().message())};
}

OutputFolder::~OutputFolder() {
    if (keeps_drafts_) {
        return;
    }
    std::error_code ignored;
    fs::remove_all(drafts(), ignored);
    for (const auto& [name, draft] : recordings_) {
        fs::remove(draft, ignored);
    }
}

fs::path OutputFolder::drafts() const {
    return path_ / hidden / "drafts";
}

fs::path OutputFolder::draft_of(const fs::path& recording) const {
    return is_special(recording) ? recording : recordings_.at(own_.name_of(recording));
}

void OutputFolder::check(const std::set<std::string>& names) const {
    for (const std::string& name : names) {
        if (const fs::path folder = fs::path{name}.parent_path();
            !folder.empty() && !fs::is_directory(fs::symlink_status(root_ / folder))) {
            check_file(folder);
        }
        check_file(name);
    }
}

void OutputFolder::check_file(const std::string& name) const {
    const bool is_read = is_input(name);
    if (is_read || (is_there(root_ / name) && !own_.has(name))) {
        throw config::Error{fmt::format(
            "{} would be replaced, but {}: move it, or choose another place for the output",
            (name.find('/') == std::string::npos ? path_ / name : (root_ / name).lexically_normal()).string(),
            is_read ? "it is an input of this run"
                    : "it has been edited, or this output folder has no record that a run wrote it")};
    }
}

bool OutputFolder::is_input(const std::string& name) const {
    return is_among(claims_.inputs, root_ / name);
}

void OutputFolder::claim_named_files() {
    std::erase_if(claims_.recordings, is_special);
    std::erase_if(claims_.streams, is_special);
    for (const auto* paths : {&claims_.recordings, &claims_.streams}) {
        for (const fs::path& file : *paths) {
            const std::string name = own_.name_of(file);
            if (std::ranges::count(claims_.results, name) > 0 || claims_.captures.contains(name)) {
                throw config::Error{fmt::format("{} is also one of the results: rename it", file.string())};
            }
            // As mktemp leaves one.
            const bool is_blank = fs::is_regular_file(root_ / name) && fs::is_empty(root_ / name);
            if (!is_blank) {
                check_file(name);
            }
        }
    }
    for (const fs::path& file : claims_.recordings) {
        const fs::path target = (root_ / own_.name_of(file)).lexically_normal();
        const fs::path draft = target.parent_path() / ('.' + target.filename().string().append(hidden));
        locks_.push_back(lock(draft, file));
        recordings_[own_.name_of(file)] = draft;
        if (fs::exists(target) && fs::is_empty(target)) {
            own_.add(own_.name_of(file), {.is_result = false});
        }
    }
    for (const fs::path& file : claims_.streams) {
        own_.add(own_.name_of(file), {.is_result = false});
    }
    if (!claims_.streams.empty()) {
        fs::rename(draft_list(own_), list_in(root_));
    }
}

void OutputFolder::offer_captures() {
    if (claims_.captures.empty()) {
        return;
    }
    if (own_.has(std::string{last_file}) || own_.has("compare.csv") || own_.has("reproduce.csv")) {
        log::info(fmt::format("captures grow in {}, and replace the earlier result when this run ends",
                              drafts().string()));
    } else {
        show_captures();
    }
}

void OutputFolder::change_captures(std::set<std::string> names) {
    if (names != claims_.captures) {
        claims_.captures = std::move(names);
        show_captures();
    }
}

/// A file that is open for writing can be renamed all the same.
void OutputFolder::show_captures() {
    try {
        const Moves moves = drafted();
        OwnFiles next = own_;
        next.forget_results();
        for (const auto& [name, draft] : moves) {
            check_file(name);
            next.add(name, {});
        }
        std::ranges::for_each(shown_, [&](const std::string& name) { next.add(name, {}); });
        put_in_place(moves, next);
        for (const auto& [name, draft] : moves) {
            shown_.insert(name);
        }
    } catch (const std::runtime_error& error) {
        log::warning(fmt::format("captures stay in {}: {}", drafts().string(), error.what()));
    }
}

void OutputFolder::set_changed_files_aside() const {
    for (const std::string& name : own_.results()) {
        if (is_there(root_ / name) && !own_.has(name) && !is_input(name)) {
            set_aside(path_ / name);
        }
    }
}

void OutputFolder::write(std::span<const File> files) {
    for (const File& file : files) {
        if (!write_text(drafts() / file.name, file.text)) {
            fail(path_ / file.name);
        }
    }
    OwnFiles next = own_;
    next.forget_results();
    for (const std::string& name : shown_) {
        if (own_.has(name)) {
            next.add(name, {true, OwnFiles::digest_of(root_ / name)});
        }
    }
    for (const fs::path& stream : claims_.streams) {
        next.add(own_.name_of(stream), {false, OwnFiles::digest_of(stream)});
    }
    Moves moves = drafted();
    moves.insert(recordings_.begin(), recordings_.end());
    for (const auto& [name, draft] : moves) {
        if (const os::Descriptor file{open(draft.c_str(), O_RDONLY | O_CLOEXEC)}; fsync(file.get()) != 0) {
            fail(path_ / name);
        }
        // With a digest of its timing, the list would differ between two equal runs.
        next.add(name, {!recordings_.contains(name),
                        name == "timing.json" ? std::nullopt : OwnFiles::digest_of(draft)});
    }
    try {
        std::ranges::for_each(moves, [&](const auto& move) { check_file(move.first); });
    } catch (const config::Error& error) {
        keeps_drafts_ = true;
        throw std::runtime_error{fmt::format("{}\nthis run's results are in {} until the next run",
                                             error.what(), drafts().string())};
    }
    put_in_place(moves, next);
    recordings_.clear();
}

OutputFolder::Moves OutputFolder::drafted() const {
    Moves moves;
    for (const fs::directory_entry& draft : fs::recursive_directory_iterator{drafts()}) {
        if (!draft.is_directory()) {
            moves[draft.path().lexically_relative(drafts())] = draft.path();
        }
    }
    return moves;
}

/// Between any two steps, the folder holds files of one run only, and the list has them all.
void OutputFolder::put_in_place(const Moves& moves, OwnFiles next) {
    std::vector<std::string> leaving;
    for (const std::string& name : own_.results()) {
        if (shown_.contains(name) || !own_.has(name)) {
            continue;
        }
        if (is_input(name)) {
            next.add(name, {false, OwnFiles::digest_of(root_ / name)});
        } else {
            leaving.push_back(name);
        }
    }
    std::vector<std::string> coming;
    for (const auto& [name, draft] : moves) {
        coming.push_back(name);
        leaving.push_back(name);
    }
    std::ranges::partition(leaving, [](const std::string& name) { return name == last_file; });
    std::ranges::partition(coming, [](const std::string& name) { return name != last_file; });

    if (!is_there(list_in(root_))) {
        fs::rename(draft_list(own_), list_in(root_));
    }
    const fs::path next_list = draft_list(next);
    // From here on nothing needs room or time: the blocks of a file are freed only when it is closed.
    std::vector<os::Descriptor> held;
    for (const std::string& name : leaving) {
        held.emplace_back(open((root_ / name).c_str(), O_PATH | O_CLOEXEC));
        fs::remove(root_ / name);
        if (own_.is_in_subfolder(name) && !recordings_.contains(name)) {
            rmdir((root_ / name).parent_path().c_str());
        }
    }
    fs::rename(next_list, list_in(root_));
    own_ = std::move(next);
    for (const std::string& name : coming) {
        fs::create_directories((root_ / name).parent_path());
        fs::rename(moves.at(name), root_ / name);
    }
}

fs::path OutputFolder::draft_list(const OwnFiles& files) const {
    fs::path next_list = list_in(root_).concat(".next");
    if (!write_text(next_list, files.list())) {
        fail(path_);
    }
    return next_list;
}

void claim_config(const fs::path& file, const std::string& effective_config, OutputFolder::Claims& claims) {
    if (!holds(file, effective_config)) {
        claims.inputs.push_back(file);
    }
}

void make_way(const fs::path& folder, const OutputFolder::Claims& claims) {
    const OutputFolder locked{folder, {.inputs = claims.inputs}};
    locked.set_changed_files_aside();
    const OwnFiles own{fs::canonical(folder), list_in(folder)};
    std::set<std::string> names = claims.captures;
    names.insert(claims.results.begin(), claims.results.end());
    for (const std::string& name : names) {
        if (is_there(folder / name) && !own.has(name) && !is_among(claims.inputs, folder / name)) {
            set_aside(folder / name);
        }
    }
}

void add_to_result(const fs::path& folder, const OutputFolder::File& file) {
    const OutputFolder locked{folder, {.results = {file.name}}};
    const fs::path draft = locked.drafts() / file.name;
    const fs::path next_list = list_in(folder).concat(".next");
    OwnFiles own{fs::canonical(folder), list_in(folder)};
    if (!write_text(draft, file.text)) {
        fail(folder / file.name);
    }
    own.add(file.name, {true, OwnFiles::digest_of(draft)});
    if (!write_text(next_list, own.list())) {
        fail(folder);
    }
    fs::rename(next_list, list_in(folder));
    fs::rename(draft, folder / file.name);
}

void seal_stream(const fs::path& folder, const std::string& name, const std::string& text) {
    try {
        if (!holds(folder / name, text)) {
            return;
        }
        const os::Descriptor held = lock(folder / hidden / "lock", folder);
        OwnFiles own{fs::canonical(folder), list_in(folder)};
        own.add(name, {false, OwnFiles::digest_of(folder / name)});
        if (const fs::path next_list = list_in(folder).concat(".next"); write_text(next_list, own.list())) {
            fs::rename(next_list, list_in(folder));
        }
    } catch (const std::runtime_error& error) {
        log::debug(error.what());
    }
}

}  // namespace spindrift::apps
