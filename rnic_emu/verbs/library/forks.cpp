// How a forked child comes by the devices and regions that it has inherited.
#include <dlfcn.h>
#include <pthread.h>
#include <sys/prctl.h>

#include "rnic_emu/verbs/library/context.hpp"

namespace spindrift::rnic::verbs {
namespace {

std::mutex opened_mutex;

/// It is never destroyed, since programs close devices and fork while they exit.
std::set<Context*>& opened() {
    static auto* const contexts = new std::set<Context*>;
    return *contexts;
}

}  // namespace

void Context::watch_forks() {
    const auto before = [] {
        opened_mutex.lock();
        for (Context* each : opened()) {
            each->last_fork_ = {getpid(), ++reinterpret_cast<Doorbells*>(each->doorbells_.data())->forks()};
        }
    };
    const auto in_child = [] {
        const int error = errno;
        ++forks;
        for (Context* each : opened()) {
            each->ancestors_.push_back(each->last_fork_);
            each->has_told_of_rkeys_ = each->has_told_of_data_ = false;
            each->stand_by();
        }
        opened_mutex.unlock();
        errno = error;
    };
    static std::once_flag once;
    std::call_once(once, pthread_atfork, +before, +[] { opened_mutex.unlock(); }, +in_child);
    const std::lock_guard lock{opened_mutex};
    forks_seen_ = forks;
    opened().insert(this);
}

bool Context::close() {
    reader.set_closed(true);
    const std::scoped_lock lock{opened_mutex, mutex_};
    opened().erase(this);
    refusal_ = ENODEV;
    pid_ = getpid();
    socket_ = -1;
    sockets_.clear();
    standing_by_.clear();
    notices_ = {};
    return objects_ == 0;
}

/// It never waits, and is silent if it fails: most children are about to call `exec`.
void Context::stand_by() {
    os::Descriptor own =
        keys_.empty() ? os::Descriptor{} : os::connect_to(path_, socket_type | SOCK_NONBLOCK);
    if (own) {
        prctl(PR_SET_PTRACER, os::peer_of(own.get()).pid);
        const Request<StandBy> request{.command = {secret_, last_fork_.forks}};
        os::send_message(own.get(), std::as_bytes(std::span{&request, 1}));
        standing_by_.push_back(std::move(own));
    }
}

/// Joining stays for later, since a daemon may go on to close its descriptors or to change its user.
void Context::wait_until_standing_by() {
    const std::lock_guard lock{opened_mutex};
    for (Context* each : opened()) {
        // The RNIC takes sockets in turn, so with this answer it has seen `StandBy` and the parent's end.
        if (!each->keys_.empty()) {
            call(os::connect_to(each->path_, socket_type).get(), Describe{});
        }
    }
}

/// On the parent's socket the RNIC would take this process for the parent, and either could get the other's
/// answers.
int Context::join() {
    Response<Join> response{ENODEV, {"the RNIC has gone, or its socket is out of this process's reach"}};
    if (os::Descriptor own = os::connect_to(path_, socket_type)) {
        adopt(std::move(own));
        const auto answer = call(socket(), Join{secret_, reinterpret_cast<std::uintptr_t>(this)});
        response = answer.error == 0 || answer.reply[0] != '\0' ? answer : response;
    }
    if (response.error == 0) {
        response = {inherit_regions(), {"the device has no room for its copies of the memory regions"}};
    }
    if (response.error != 0) {
        complain((std::string{"a forked child cannot use the device: "} + response.reply.data()).c_str());
    }
    refusal_ = response.error;
    pid_ = getpid();
    forks_seen_ = forks;
    return refusal_;
}

int Context::inherit_regions() {
    copies_.clear();
    for (const Key key : keys_) {
        const auto [error, copy] = call(socket(), InheritMemory{key});
        if (error == 0) {
            copies_[key].key = copy.handle;
            copies_[key].is_reached_elsewhere = copy.is_reached_elsewhere != 0;
        } else if (error != EINVAL) {  // The parent may have deregistered it since.
            return error;
        }
    }
    return 0;
}

void Context::enter_region(Key key) {
    const std::lock_guard lock{mutex_};
    keys_.insert(key);
    if (const auto copy = copies_.find(key); copy != copies_.end()) {
        copy->second.key = key;
        copy->second.is_reached_elsewhere = false;
    }
}

void Context::leave_region(Key key) {
    const std::lock_guard lock{mutex_};
    keys_.erase(key);
}

void Context::replace_keys(std::span<ibv_sge> sges) {
    for (ibv_sge& sge : sges) {
        if (const auto copy = copies_.find(sge.lkey); copy != copies_.end()) {
            sge.lkey = copy->second.key;
            if (copy->second.is_reached_elsewhere && !has_told_of_rkeys_.exchange(true)) {
                complain(
                    "a forked child uses an inherited region, whose rkey leads to the memory of the process "
                    "that registered it for as long as that lives: register it again, or use a shared "
                    "mapping");
            }
        }
    }
}

bool Context::has_inherited(Placement placement) {
    const bool is_inherited = std::ranges::any_of(ancestors_, [&](const Placement& fork) {
        return fork.pid == placement.pid && placement.forks < fork.forks;
    });
    if (!is_inherited && !has_told_of_data_.exchange(true)) {
        complain(("a completion fails, because its data went to the private memory of process " +
                  std::to_string(placement.pid) +
                  ": after a fork, register and post in the process that polls, or use a shared mapping")
                     .c_str());
    }
    return is_inherited;
}

/// It returns once peers reach the daemon, so that nothing which they are then asked for goes to its parent.
extern "C" int daemon(int nochdir, int noclose) noexcept {
    const pid_t parent = getpid();
    if (reinterpret_cast<decltype(&daemon)>(dlsym(RTLD_NEXT, "daemon"))(nochdir, noclose) != 0) {
        return -1;
    }
    while (getppid() == parent) {
        usleep(100);
    }
    Context::wait_until_standing_by();
    return 0;
}

}  // namespace spindrift::rnic::verbs
