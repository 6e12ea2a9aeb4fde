// An opened device: the connection to the RNIC, and the objects that its events can name.
#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include <infiniband/verbs.h>

#include "common/os/shared_memory.hpp"
#include "rnic_emu/verbs/call.hpp"

namespace spindrift::rnic::verbs {

inline constexpr std::uint8_t only_port = 1;

// The three ways in which calls of verbs and of the CM fail.
inline std::nullptr_t fail_null(int error) {
    errno = error;
    return nullptr;
}
inline int fail_errno(int error) {
    return error != 0 ? errno = error : 0;
}
inline int fail_negative(int error) {
    return fail_errno(error) != 0 ? -1 : 0;
}

/// On standard error, for a cause that `errno` cannot tell.
void complain(const char* reason);

/// Gives `error`, and says on standard error which rule a call has broken. It says each rule once, since some
/// programs find a limit by trying.
[[gnu::format(printf, 2, 3), gnu::cold]] int refuse(int error, const char* format, ...);

/// A number that `spindrift` has put into the environment.
std::int64_t number_in(const char* variable, std::int64_t unset);

/// An object is not destroyed while the program holds one of its events.
class EventCount {
public:
    void report();
    void acknowledge(unsigned count);
    void wait_for_all();

private:
    std::mutex mutex_;
    std::condition_variable settled_;
    int outstanding_ = 0;
};

/// Objects by the names that events have for them. One that has left gets no more.
template <typename Name, typename Object>
class Registry {
public:
    void enter(Name name, Object& object) {
        const std::lock_guard lock{mutex_};
        objects_[name] = &object;
    }

    void leave(Name name, Object& object) {
        {
            const std::lock_guard lock{mutex_};
            objects_.erase(name);
        }
        object.events.wait_for_all();
    }

    /// Counts an event on it, if it is still there.
    Object* report(Name name) {
        const std::lock_guard lock{mutex_};
        const auto found = objects_.find(name);
        if (found == objects_.end()) {
            return nullptr;
        }
        found->second->events.report();
        return found->second;
    }

private:
    std::mutex mutex_;
    std::map<Name, Object*> objects_;
};

/// Reads a channel's events.
class EventReader {
public:
    /// Waits for one, unless the program has made the descriptor non-blocking. Gives an errno value, which is
    /// ENODEV once the RNIC has gone.
    template <typename Event>
    int next(int channel, Event& event) const {
        const std::shared_ptr is_closed = is_closed_;
        const ssize_t length = read(channel, &event, sizeof event);
        // Programs destroy a channel while another thread waits on it, and the kernel lets that wait on.
        while (*is_closed) {
            pause();
        }
        if (length < 0) {
            return errno;
        }
        return length == 0 ? ENODEV : 0;
    }

    /// Before the RNIC is told to close the channel.
    void set_closed(bool is_closed) const { *is_closed_ = is_closed; }

private:
    std::shared_ptr<std::atomic<bool>> is_closed_ = std::make_shared<std::atomic<bool>>();
};

struct Cq;
struct Qp;
struct Srq;

class Context : public verbs_context {
public:
    static Context& of(ibv_context* context) { return *static_cast<Context*>(verbs_get_ctx(context)); }
    /// Null, with `errno` set and the reason on standard error, if that fails.
    static std::unique_ptr<Context> open(ibv_device& device);
    /// Ends its life at the RNIC. False if objects are left, which a garbage collector may still destroy.
    bool close();
    /// In a child whose parent has ended: until peers reach its memory, on every opened device.
    static void wait_until_standing_by();

    template <typename Command>
    Response<Command> ask(const Command& command, std::span<os::Descriptor> passed = {}) {
        const std::lock_guard lock{mutex_};
        if (const int error = pid_ != getpid() ? join() : refusal_) {
            return {error};
        }
        Response<Command> response = call(socket(), command, passed);
        if (response.error == 0) {
            objects_ += (std::is_same_v<decltype(response.reply), Created> ||
                         std::is_same_v<Command, CreateSrq>)-std::is_same_v<Command, Destroy>;
        }
        return response;
    }

    /// Before any use of a queue, so that a forked child's requests reach its own memory. An errno value.
    int follow_fork() { return forks_seen_ == forks ? refusal_ : ask(Describe{}).error; }
    /// So that a forked child knows what it has inherited.
    void enter_region(Key key);
    void leave_region(Key key);
    /// A forked child has other keys for its copies of the regions that it has inherited.
    void use_own_keys(std::span<ibv_sge> sges) {
        if (!copies_.empty()) [[unlikely]] {
            replace_keys(sges);
        }
    }

    /// Whether this process has a completion's data. If not, standard error says why, once.
    bool has_data(Placement placement) {
        return placement.pid == 0 || placement.pid == pid_ || has_inherited(placement);
    }

    /// How far the polled completions have freed a QP's ring.
    std::atomic<std::uint32_t>& freed(std::uint16_t work_ring) const {
        return reinterpret_cast<std::atomic<std::uint32_t>*>(freed_.data())[work_ring];
    }

    /// An errno value. All is gone with the RNIC, so a program can then still clean up.
    int destroy(Kind kind, Handle handle) {
        const int error = ask(Destroy{kind, handle}).error;
        return error == ENODEV ? 0 : error;
    }

    void ring(std::uint32_t bell) const { reinterpret_cast<Doorbells*>(doorbells_.data())->ring(bell); }
    /// Cheap enough for every call, and late by at most a tick of the kernel's clock.
    bool has_lost_rnic();
    /// Parent and child count on from the same number.
    Cookie new_cookie() { return static_cast<Cookie>(getpid()) << 40 | ++last_cookie_; }

    /// As it was when the device was opened.
    Description description{};
    /// The calendar's time at which its timestamps begin.
    std::int64_t epoch_ns = 0;
    Registry<Cookie, Cq> cqs;
    Registry<Cookie, Qp> qps;
    Registry<Cookie, Srq> srqs;
    EventReader reader;
    std::atomic<bool> has_reported_loss = false;

private:
    struct Copy {
        std::atomic<Key> key;
        /// As in `InheritMemory::Reply`.
        std::atomic<bool> is_reached_elsewhere;
    };

    /// How many forks lie between the program's start and this process.
    static inline unsigned forks = 0;

    int socket() const { return socket_.load(std::memory_order_relaxed); }
    void adopt(os::Descriptor socket);
    void watch_forks();
    void stand_by();
    int join();
    int inherit_regions();
    void replace_keys(std::span<ibv_sge> sges);
    bool has_inherited(Placement placement);

    std::mutex mutex_;
    std::string path_;
    Secret secret_ = 0;
    /// This process's comes last. Its ancestors' stay open, and keep what those have made alive.
    std::vector<os::Descriptor> sockets_;
    std::atomic<int> socket_ = -1;
    pid_t pid_ = getpid();
    std::atomic<unsigned> forks_seen_ = forks;
    /// Why this process, a forked child, cannot use the device.
    int refusal_ = 0;
    std::int64_t objects_ = 0;
    std::set<Key> keys_;
    /// By the inherited keys. Only a fork adds any, so posts read it without a lock.
    std::map<Key, Copy> copies_;
    /// Each ancestor, and the number of its fork that led to this process.
    std::vector<Placement> ancestors_;
    Placement last_fork_{};
    /// Kept open, so that the RNIC sees an `exec`.
    std::vector<os::Descriptor> standing_by_;
    std::atomic<bool> has_told_of_rkeys_ = false;
    std::atomic<bool> has_told_of_data_ = false;
    os::Descriptor notices_;
    os::Mapping doorbells_;
    /// Shared, since a parent and its child may take turns at a queue.
    os::Mapping freed_;
    std::atomic<Cookie> last_cookie_ = 0;
    std::atomic<std::int64_t> checked_at_ = 0;
    std::atomic<bool> is_rnic_lost_ = false;
};

// Each file fills in its part of the context's operations.
void install_queries(Context& context);
void install_completions(Context& context);
void install_queue_pairs(Context& context);
void install_posts(Context& context);
void install_windows(Context& context);
void install_shared_receive_queues(Context& context);

}  // namespace spindrift::rnic::verbs
