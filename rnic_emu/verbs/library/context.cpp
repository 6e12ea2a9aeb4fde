// Finding, opening and closing the device.
#include "rnic_emu/verbs/library/context.hpp"

#include <chrono>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>

#include <poll.h>
#include <sys/prctl.h>

namespace spindrift::rnic::verbs {
namespace {

/// Providers look at what follows a device, to see whether it is theirs.
struct Device : ibv_device {
    std::array<std::byte, 256> zeros{};
    __be64 guid = 0;
    /// Of the lane that serves this process.
    std::string socket;
    std::once_flag is_described;
};

std::string_view setting(const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
}

/// Empty, with `errno` set, if the RNIC does not answer.
os::Descriptor reach_rnic(const std::string& path, Description& description) {
    os::Descriptor socket = os::connect_to(path, socket_type);
    const auto [error, reply] = call(socket.get(), Describe{});
    if (fail_errno(error) != 0) {
        complain(error == EPROTO
                     ? "the RNIC is of another version than this library"
                     : "the RNIC is not running, or this program was not started by `spindrift exec`");
        return {};
    }
    description = reply;
    return socket;
}

/// The one that the fewest programs use. Those that start together begin their search at different ones.
std::size_t choose_lane(const std::string& first_socket, std::size_t device, std::size_t lane_count) {
    if (const std::int64_t qpn = number_in(variable::first_qpn, 0); qpn != 0 || lane_count == 1) {
        return lane_of(static_cast<Qpn>(qpn), lane_count);
    }
    std::size_t best = 0;
    std::uint32_t fewest = UINT32_MAX;
    for (std::size_t step = 0; step < lane_count; ++step) {
        const std::size_t lane = (getpid() + step) % lane_count;
        if (Description load;
            reach_rnic(socket_of(first_socket, device, lane), load) && load.sessions < fewest) {
            best = lane;
            fewest = load.sessions;
        }
    }
    return best;
}

std::vector<ibv_device*> find_devices() {
    // They are never destroyed, as a program's other threads may outlive `main`.
    static auto& devices = *new std::array<Device, max_devices>{};
    const std::string first_socket{setting(variable::socket)};
    std::vector<ibv_device*> found;
    for (Description description{.device_count = 1};
         found.size() < std::min<std::size_t>(description.device_count, max_devices) &&
         reach_rnic(socket_of(first_socket, found.size()), description);) {
        const std::size_t index = found.size();
        Device& device = devices[index];
        std::call_once(device.is_described, [&] {
            device.node_type = IBV_NODE_CA;
            device.transport_type = IBV_TRANSPORT_IB;
            const std::string name = device_stem + std::to_string(index);
            const std::string path = "/sys/class/infiniband/" + name;
            name.copy(device.name, sizeof device.name - 1);
            name.copy(device.dev_name, sizeof device.dev_name - 1);
            path.copy(device.dev_path, sizeof device.dev_path - 1);
            path.copy(device.ibdev_path, sizeof device.ibdev_path - 1);
            device.guid = std::bit_cast<__be64>(description.guid);
            device.socket =
                socket_of(first_socket, index, choose_lane(first_socket, index, description.lane_count));
        });
        found.push_back(&device);
    }
    return found;
}

}  // namespace

void complain(const char* reason) {
    const int error = errno;
    std::fprintf(stderr, "spindrift verbs: %s\n", reason);
    errno = error;
}

int refuse(int error, const char* format, ...) {
    static std::mutex mutex;
    static auto& said = *new std::set<const char*>;
    if (const std::lock_guard lock{mutex}; said.insert(format).second) {
        std::array<char, 512> text;
        va_list arguments;
        va_start(arguments, format);
        std::vsnprintf(text.data(), text.size(), format, arguments);
        va_end(arguments);
        complain(text.data());
    }
    return error;
}

std::int64_t number_in(const char* variable, std::int64_t unset) {
    const char* value = std::getenv(variable);
    return value != nullptr ? std::strtoll(value, nullptr, 10) : unset;
}

void EventCount::report() {
    const std::lock_guard lock{mutex_};
    ++outstanding_;
}

void EventCount::acknowledge(unsigned count) {
    const std::lock_guard lock{mutex_};
    outstanding_ -= static_cast<int>(count);
    settled_.notify_all();
}

void EventCount::wait_for_all() {
    std::unique_lock lock{mutex_};
    settled_.wait(lock, [&] { return outstanding_ <= 0; });
}

std::unique_ptr<Context> Context::open(ibv_device& device) {
    auto made = std::make_unique<Context>();
    made->path_ = static_cast<Device&>(device).socket;
    os::Descriptor socket = reach_rnic(made->path_, made->description);
    if (!socket) {
        return nullptr;
    }
    made->adopt(std::move(socket));
    made->epoch_ns = std::chrono::nanoseconds{std::chrono::system_clock::now().time_since_epoch()}.count() -
                     made->description.now_ns;
    Open command{
        .weight = number_in(variable::weight, 1),
        .probe_address = reinterpret_cast<std::uintptr_t>(made.get()),
        .first_qpn = static_cast<Qpn>(number_in(variable::first_qpn, 0)),
        .program = static_cast<std::uint32_t>(number_in(variable::program, 0)),
        .is_latency_sensitive = static_cast<std::uint8_t>(number_in(variable::latency_sensitive, 0))};
    setting(variable::tenant).copy(command.tenant.data(), command.tenant.size());
    std::array<os::Descriptor, 2> passed;
    const auto [error, reply] = made->ask(command, passed);
    if (error != 0) {
        complain(error == ENODEV ? "the RNIC has gone" : reply.refusal.data());
        return fail_null(error);
    }
    made->secret_ = reply.secret;
    constexpr std::size_t freed_bytes = work_ring_of(caps::queue_pairs, false) * sizeof(std::uint32_t);
    made->freed_ = {os::create_shared_memory(freed_bytes), freed_bytes};
    made->doorbells_ = {passed[0], sizeof(Doorbells)};
    made->notices_ = std::move(passed[1]);
    if (!made->doorbells_ || !made->freed_ || !made->notices_) {
        return fail_null(EMFILE);
    }
    made->sz = sizeof(verbs_context);
    made->context = {.device = &device,
                     .cmd_fd = made->socket(),
                     .async_fd = made->notices_.get(),
                     .num_comp_vectors = 1,
                     .abi_compat = __VERBS_ABI_IS_EXTENDED};  // NOLINT(performance-no-int-to-ptr)
    install_queries(*made);
    install_completions(*made);
    install_queue_pairs(*made);
    install_posts(*made);
    install_windows(*made);
    install_shared_receive_queues(*made);
    made->watch_forks();
    return made;
}

void Context::adopt(os::Descriptor socket) {
    // Under Yama, only an ancestor could reach our memory otherwise.
    prctl(PR_SET_PTRACER, os::peer_of(socket.get()).pid);
    socket_ = sockets_.emplace_back(std::move(socket)).get();
}

bool Context::has_lost_rnic() {
    timespec now{};
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    if (const std::int64_t tick = now.tv_sec * 1'000'000'000 + now.tv_nsec; tick != checked_at_) {
        checked_at_ = tick;
        if (pollfd watched{.fd = socket()}; poll(&watched, 1, 0) > 0) {
            is_rnic_lost_ = true;
        }
    }
    return is_rnic_lost_;
}

extern "C" {

ibv_device** ibv_get_device_list(int* num_devices) {
    const std::vector<ibv_device*> devices = find_devices();
    auto* list = new ibv_device* [devices.size() + 1] {};
    std::ranges::copy(devices, list);
    if (num_devices != nullptr) {
        *num_devices = static_cast<int>(devices.size());
    }
    return list;
}

void ibv_free_device_list(ibv_device** list) {
    delete[] list;
}

const char* ibv_get_device_name(ibv_device* device) {
    return device->name;
}

__be64 ibv_get_device_guid(ibv_device* device) {
    return static_cast<Device*>(device)->guid;
}

/// It has no index in the kernel.
int ibv_get_device_index(ibv_device* /*device*/) {
    return -1;
}

ibv_context* ibv_open_device(ibv_device* device) {
    Context* made = Context::open(*device).release();
    return made != nullptr ? &made->context : nullptr;
}

int ibv_close_device(ibv_context* context) {
    constexpr std::size_t most_kept = 1024;
    static std::mutex mutex;
    // Never destroyed, since programs close devices while they exit.
    static auto* const kept = new std::deque<std::unique_ptr<Context>>;
    if (std::unique_ptr<Context> own{&Context::of(context)}; !own->close()) {
        const std::lock_guard lock{mutex};
        kept->push_front(std::move(own));
        kept->resize(std::min(kept->size(), most_kept));
    }
    return 0;
}

/// Nothing is pinned, so a fork needs no preparation.
int ibv_fork_init() {
    return 0;
}

ibv_fork_status ibv_is_fork_initialized() {
    return IBV_FORK_UNNEEDED;
}

}  // extern "C"
}  // namespace spindrift::rnic::verbs
