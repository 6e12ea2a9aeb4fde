// Finding, opening and closing the device.
#include "rnic_emu/verbs/library/context.hpp"

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include <poll.h>
#include <sys/prctl.h>

namespace spindrift::rnic::verbs {
namespace {

/// Providers look at what follows a device, to see whether it is theirs.
struct Device : ibv_device {
    std::array<std::byte, 256> zeros{};
    __be64 guid = 0;
};

std::string_view setting(const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
}

std::int64_t number(const char* name, std::int64_t unset) {
    const char* value = std::getenv(name);
    return value != nullptr ? std::strtoll(value, nullptr, 10) : unset;
}

/// Empty, with `errno` set, if the RNIC does not answer.
os::Descriptor reach_rnic(Description& description) {
    os::Descriptor socket = os::connect_to(std::string{setting(variable::socket)}, socket_type);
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

Device* find_device() {
    static Device device;
    static std::once_flag once;
    Description description;
    if (!reach_rnic(description)) {
        return nullptr;
    }
    std::call_once(once, [&] {
        device.node_type = IBV_NODE_CA;
        device.transport_type = IBV_TRANSPORT_IB;
        std::snprintf(device.name, sizeof device.name, "%s", device_name);
        std::snprintf(device.dev_name, sizeof device.dev_name, "%s", device_name);
        std::snprintf(device.dev_path, sizeof device.dev_path, "/sys/class/infiniband/%s", device_name);
        std::snprintf(device.ibdev_path, sizeof device.ibdev_path, "/sys/class/infiniband/%s", device_name);
        device.guid = std::bit_cast<__be64>(description.guid);
    });
    return &device;
}

}  // namespace

void complain(const char* reason) {
    const int error = errno;
    std::fprintf(stderr, "spindrift verbs: %s\n", reason);
    errno = error;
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
    os::Descriptor socket = reach_rnic(made->description);
    if (!socket) {
        return nullptr;
    }
    made->path_ = setting(variable::socket);
    made->adopt(std::move(socket));
    Open command{.weight = number(variable::weight, 1),
                 .probe_address = reinterpret_cast<std::uintptr_t>(made.get()),
                 .first_qpn = static_cast<Qpn>(number(variable::first_qpn, 0)),
                 .is_latency_sensitive = static_cast<std::uint8_t>(number(variable::latency_sensitive, 0))};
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
    auto* list = new ibv_device*[2]{find_device(), nullptr};
    if (num_devices != nullptr) {
        *num_devices = list[0] != nullptr ? 1 : 0;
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
    Context::of(context).reader.set_closed(true);
    delete &Context::of(context);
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
