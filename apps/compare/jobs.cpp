#include "apps/compare/jobs.hpp"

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
#include <unistd.h>

namespace spindrift::apps::compare {
namespace {

[[noreturn]] void fail(const std::string& action) {
    throw std::system_error{errno, std::generic_category(), "cannot " + action};
}

/// Where a child's output goes. Unlike a pipe, it never fills.
class Sink {
public:
    explicit Sink(const std::filesystem::path& log)
        : descriptor_(log.empty() ? memfd_create("output", MFD_CLOEXEC)
                                  : open(log.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)) {
        if (descriptor_ < 0) {
            fail(log.empty() ? "start a run" : "write " + log.string());
        }
    }
    Sink(const Sink&) = delete;
    Sink& operator=(const Sink&) = delete;
    ~Sink() { close(descriptor_); }

    int descriptor() const { return descriptor_; }

    std::string text() const {
        std::string text;
        std::array<char, 4096> block{};
        for (ssize_t length = 0; (length = pread(descriptor_, block.data(), block.size(),
                                                 static_cast<off_t>(text.size()))) > 0;) {
            text.append(block.data(), length);
        }
        return text;
    }

private:
    int descriptor_;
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

    int wait() const { return sigwaitinfo(&watched_, nullptr); }

private:
    sigset_t watched_{};
    sigset_t before_{};
};

class Child {
public:
    Child(std::size_t index, Job job, const Signals& signals) : index_(index), output_(job.log) {
        if (job.log.empty()) {
            errors_.emplace(job.log);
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
            dup2(output_.descriptor(), STDOUT_FILENO);
            dup2(errors_ ? errors_->descriptor() : output_.descriptor(), STDERR_FILENO);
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
        if (waitpid(pid_, &status, WNOHANG) != pid_) {
            return std::nullopt;
        }
        pid_ = 0;
        return Ending{WIFEXITED(status) ? WEXITSTATUS(status) : 0, WIFSIGNALED(status) ? WTERMSIG(status) : 0,
                      errors_ ? output_.text() : "", errors_ ? errors_->text() : ""};
    }

private:
    std::size_t index_;
    Sink output_;
    std::optional<Sink> errors_;
    pid_t pid_ = 0;
};

}  // namespace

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
        for (; next < count && children.size() < at_a_time; ++next) {
            children.emplace_back(next, make(next), signals);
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

}  // namespace spindrift::apps::compare
