#include "apps/batch/jobs.hpp"

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <list>
#include <optional>

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "common/os/descriptor.hpp"

namespace spindrift::apps::batch {
namespace {

/// In a line of the log.
constexpr std::string_view error_mark = " error: ";

[[noreturn]] void fail(const std::string& action) {
    throw std::system_error{errno, std::generic_category(), "cannot " + action};
}

/// Where a child's output goes. Unlike a pipe or a disk, it never fills.
class Sink {
public:
    Sink() : file_(memfd_create("output", MFD_CLOEXEC)) {
        if (!file_) {
            fail("start a run");
        }
    }

    int descriptor() const { return file_.get(); }

    std::string text(std::size_t from = 0) const {
        std::string text;
        std::array<char, 4096> block{};
        for (ssize_t length = 0; (length = pread(file_.get(), block.data(), block.size(),
                                                 static_cast<off_t>(from + text.size()))) > 0;) {
            text.append(block.data(), length);
        }
        return text;
    }

private:
    os::Descriptor file_;
};

/// While it lives, the signals that matter wait to be asked for.
class Signals {
public:
    Signals() {
        // If it were ignored, as it can be by inheritance, children would vanish without a status.
        std::signal(SIGCHLD, SIG_DFL);
        sigemptyset(&watched_);
        for (const int number : {SIGINT, SIGTERM, SIGCHLD}) {
            sigaddset(&watched_, number);
        }
        sigprocmask(SIG_BLOCK, &watched_, &before_);
    }
    Signals(const Signals&) = delete;
    Signals& operator=(const Signals&) = delete;
    ~Signals() { restore(); }

    void restore() const { sigprocmask(SIG_SETMASK, &before_, nullptr); }

    /// Gives up after a moment, so that logs keep up.
    int wait() const {
        constexpr timespec moment{.tv_nsec = 200'000'000};
        return sigtimedwait(&watched_, nullptr, &moment);
    }

private:
    sigset_t watched_{};
    sigset_t before_{};
};

class Child {
public:
    Child(std::size_t index, Job job, const Signals& signals) : index_(index) {
        if (job.log.empty()) {
            output_.emplace();
        } else if (log_ =
                       os::Descriptor{open(job.log.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)};
                   !log_) {
            fail("write " + job.log.string());
        }
        std::vector<char*> words;
        words.reserve(job.command.size() + 1);
        for (std::string& word : job.command) {
            words.push_back(word.data());
        }
        words.push_back(nullptr);
        const pid_t parent = getpid();
        pid_ = fork();
        if (pid_ < 0) {
            fail("start a run");
        }
        if (pid_ == 0) {
            signals.restore();
            dup2(output_ ? output_->descriptor() : errors_.descriptor(), STDOUT_FILENO);
            dup2(errors_.descriptor(), STDERR_FILENO);
            if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent) {
                execv(words.front(), words.data());
                std::perror(words.front());
            }
            _exit(127);
        }
    }
    Child(const Child&) = delete;
    Child& operator=(const Child&) = delete;

    ~Child() {
        if (pid_ > 0) {
            kill(pid_, SIGKILL);
            waitpid(pid_, nullptr, 0);
        }
    }

    std::size_t index() const { return index_; }
    void signal(int number) const { kill(pid_, number); }

    /// Once it has given an ending, the child is only fit to be destroyed.
    std::optional<Ending> reap() {
        int status = 0;
        const bool has_ended = waitpid(pid_, &status, WNOHANG) == pid_;
        if (log_) {
            const std::string fresh = errors_.text(logged_);
            logged_ += std::max<ssize_t>(write(log_.get(), fresh.data(), fresh.size()), 0);
        }
        if (!has_ended) {
            return std::nullopt;
        }
        pid_ = 0;
        return Ending{WIFEXITED(status) ? WEXITSTATUS(status) : 0, WIFSIGNALED(status) ? WTERMSIG(status) : 0,
                      output_ ? output_->text() : "", errors_.text()};
    }

private:
    std::size_t index_;
    std::optional<Sink> output_;
    Sink errors_;
    os::Descriptor log_;
    std::size_t logged_ = 0;
    pid_t pid_ = 0;
};

}  // namespace

std::string Ending::cause() const {
    const std::size_t mark = errors.find(error_mark);
    const std::size_t start = mark + error_mark.size();
    return mark == std::string::npos ? "" : errors.substr(start, errors.find('\n', start) - start);
}

std::string to_string(const Ending& ending) {
    return ending.signal != 0 ? fmt::format("signal {}, {}", ending.signal, strsignal(ending.signal))
                              : fmt::format("exit status {}", ending.status);
}

bool run_jobs(std::size_t count, std::size_t at_a_time, const std::function<Job(std::size_t)>& make,
              const std::function<bool(std::size_t, const Ending&)>& ended) {
    const Signals signals;
    std::list<Child> children;
    bool is_interrupted = false;
    for (std::size_t next = 0; next < count || !children.empty();) {
        while (next < count && children.size() < at_a_time) {
            const std::size_t job = next++;
            try {
                children.emplace_back(job, make(job), signals);
            } catch (const std::runtime_error& error) {
                const Ending refusal{.status = 2,
                                     .errors = fmt::format("spindrift:{}{}\n", error_mark, error.what())};
                next = ended(job, refusal) ? next : count;
            }
        }
        if (const int number = signals.wait(); number == SIGINT || number == SIGTERM) {
            for (const Child& child : children) {
                // Not SIGINT, which a command in the background inherits as ignored.
                child.signal(is_interrupted ? SIGKILL : SIGTERM);
            }
            is_interrupted = true;
            next = count;
        }
        children.remove_if([&](Child& child) {
            const std::optional<Ending> ending = child.reap();
            if (ending && !ended(child.index(), *ending)) {
                next = count;
            }
            return ending.has_value();
        });
    }
    return is_interrupted;
}

}  // namespace spindrift::apps::batch
