#include "rnic_emu/verbs/service/server.hpp"

#include <sys/epoll.h>
#include <sys/syscall.h>

#include "common/wire/icmp.hpp"
#include "rnic_emu/device/device.hpp"
#include "rnic_emu/verbs/service/connection.hpp"
#include "rnic_emu/verbs/service/tap.hpp"

namespace spindrift::rnic::verbs {
namespace {

// How often descriptors are looked at: commands and tap frames come in runs, and each look is a system call.
constexpr Duration unused_interval = milliseconds(5);
constexpr Duration used_interval = microseconds(500);
constexpr Duration busy_interval = microseconds(10);
constexpr Duration busy_time = milliseconds(1);

constexpr std::size_t max_connections = 1024;

/// Programs are told a GID's index, and users type the one that has the port's address elsewhere: 1 on
/// Soft-RoCE, and 3 on a ConnectX.
constexpr std::uint32_t least_gids = 4;

void describe_gids(const PortSettings& port, Description& description) {
    const wire::IpAddress link_local = wire::link_local_address(port.mac);
    std::ranges::copy(std::span{link_local.octets}.last<8>(), description.guid.begin());
    std::vector<wire::IpPrefix> gids = port.addresses;
    gids.resize(std::clamp<std::size_t>(gids.size(), 2, caps::gids - 1), gids.front());
    // Without it libfabric offers no connected endpoints.
    gids.push_back({link_local, 64});
    description.gid_count = std::max(static_cast<std::uint32_t>(gids.size()), least_gids);
    description.gids.fill(gids.front());
    std::ranges::copy(gids, description.gids.begin());
}

Description describe(const Device& device, const ServerSettings& settings) {
    const PortSettings& port = device.port().settings();
    const std::uint32_t max_path_mtu = port.max_path_mtu(port.addresses.front().address);
    const Siblings* siblings = device.environment().siblings;
    Description description{
        .mac = port.mac,
        .is_up = 1,
        .is_in_scenario = settings.is_in_scenario,
        .ack_timeout_code = wire::timeout_code(device.settings().ack_timeout.nanoseconds()),
        .path_mtu = std::min(device.settings().path_mtu, max_path_mtu),
        .max_path_mtu = max_path_mtu,
        .bits_per_second = port.nominal_rate().bits_per_second,
        .device_count = settings.device_count,
        .lane_count = static_cast<std::uint32_t>(siblings != nullptr ? siblings->count() : 1)};
    describe_gids(port, description);
    settings.tap.value_or("").copy(description.interface.data(), description.interface.size() - 1);
    return description;
}

class RunningServer final : public Server {
public:
    RunningServer(Engine& host, Device& device, ServerSettings settings)
        : Server(1),
          host_(host),
          device_(device),
          settings_(std::move(settings)),
          rnic_{device_, describe(device_, settings_), settings_},
          listener_(std::move(settings_.listener)) {
        if (listener_) {
            watch(listener_->descriptor(), listener_token);
        }
        if (settings_.tap && device.environment().lane == 0) {
            tap_ = open_tap(*settings_.tap, device_.port().settings());
            watch(tap_.get(), tap_token);
            device_.host_frames().set_host_stack([this](auto head, auto rest) { write_to_tap(head, rest); });
        }
    }
    RunningServer(const RunningServer&) = delete;
    RunningServer& operator=(const RunningServer&) = delete;
    ~RunningServer() override { device_.host_frames().set_host_stack({}); }

    const Description& description() const override { return rnic_.description; }
    int descriptor() const override { return epoll_.get(); }
    Time next_timer() const override { return rnic_.cm_ids.next_deadline(); }

    bool has_requests() const override {
        return std::ranges::any_of(rnic_.sessions, &Queues::has_requests, &Session::queues);
    }

    bool has_news() const override {
        return !rnic_.sessions.empty() &&
               (device_.received_messages() != received_messages_ || rnic_.cm_ids.has_news() ||
                std::ranges::any_of(rnic_.sessions, &Queues::has_news, &Session::queues));
    }

    void serve(Time now, bool takes_commands) override {
        device_.set_time(now);
        take_requests(now);
        deliver();
        if (takes_commands) {
            look(now);
            deliver();
        }
        received_messages_ = device_.received_messages();
        host_.advance(now);
    }

    void expect_listeners() override { rnic_.cm_ids.expect_listeners(); }

    Usage usage(std::uint32_t program) override {
        for (Session* session : rnic_.sessions) {
            session->queues().count_usage();
        }
        return rnic_.usages[program];
    }

    /// A receive that was posted before a packet came must be there for it.
    void receive(Time now, PortId port, std::span<Packet> burst) override {
        take_requests(now);
        host_.receive(now, port, burst);
        deliver();
    }

    std::size_t transmit(Time now, PortId port, std::span<Packet> room) override {
        take_requests(now);
        const std::size_t count = host_.transmit(now, port, room);
        has_transmitted_ = true;
        // A program may destroy its QP as soon as it has its last message, so commands wait for the ACK to
        // leave.
        if (next_look_ + (count < room.size() ? Duration{} : busy_time) <= now) {
            deliver();
            look(now);
        }
        deliver();
        return count;
    }

    void advance(Time now) override {
        take_requests(now);
        // A port that is down or full gets no `transmit`. Lateness alone does not show that, since the lcore
        // may have lost its CPU.
        if (!std::exchange(has_transmitted_, false) && next_look_ + busy_time <= now) {
            look(now);
        }
        if (host_.next_deadline() <= now) {
            host_.advance(now);
        }
        deliver();
    }

    Time next_departure(PortId port) const override { return host_.next_departure(port); }
    Time next_deadline() const override { return std::min(host_.next_deadline(), next_look_); }
    void set_rate(PortId port, std::optional<Rate> rate) override { host_.set_rate(port, rate); }
    PortSharer* sharer() override { return host_.sharer(); }

    void set_speed(PortId port, Rate speed) override {
        host_.set_speed(port, speed);
        rnic_.description.bits_per_second = device_.port().settings().nominal_rate().bits_per_second;
    }

    void set_link(Time now, PortId port, bool up) override {
        host_.set_link(now, port, up);
        if (port == 0 && std::exchange(rnic_.description.is_up, up ? 1 : 0) != rnic_.description.is_up) {
            for (Session* session : rnic_.sessions) {
                session->notify(up ? Notice::What::port_up : Notice::What::port_down);
            }
        }
    }

private:
    /// A program's socket has an even token, and its process the next.
    static constexpr std::uint64_t listener_token = 0;
    static constexpr std::uint64_t tap_token = 1;

    struct Program {
        std::unique_ptr<Connection> connection;
        /// A child may keep the socket open after the program's pid has gone to another process.
        os::Descriptor process;
    };

    void take_requests(Time now) {
        if (!programs_.empty()) {
            device_.set_time(now);
        }
        for (Session* session : rnic_.sessions) {
            session->queues().take_requests();
        }
    }

    void deliver() {
        for (Session* session : rnic_.sessions) {
            session->queues().deliver();
        }
        rnic_.cm_ids.deliver();
    }

    void watch(int descriptor, std::uint64_t token) const {
        epoll_event event{.events = EPOLLIN, .data = {.u64 = token}};
        epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &event);
    }

    void look(Time now) {
        device_.set_time(now);
        std::array<epoll_event, 16> room;
        const int count = epoll_wait(epoll_.get(), room.data(), room.size(), 0);
        for (const epoll_event& event : std::span{room}.first(std::max(count, 0))) {
            busy_until_ = now + busy_time;
            handle(event.data.u64);
        }
        std::erase_if(programs_,
                      [](const auto& entry) { return !entry.second.connection->flush_channels(); });
        const Duration rest = programs_.empty() && !tap_ ? unused_interval : used_interval;
        next_look_ = now + (now < busy_until_ ? busy_interval : rest);
    }

    void handle(std::uint64_t token) {
        if (token == listener_token) {
            accept();
        } else if (token == tap_token) {
            read_from_tap();
        } else if (const auto found = programs_.find(token & ~std::uint64_t{1}); found != programs_.end()) {
            Program& program = found->second;
            if (token != found->first) {
                program.connection->end_process();
                program.process = {};
            } else if (!answer(*program.connection)) {
                programs_.erase(found);
            }
        }
    }

    static bool answer(Connection& connection) {
        try {
            return connection.serve();
        } catch (const std::bad_alloc&) {
            return false;
        }
    }

    void accept() {
        os::Descriptor socket = listener_->accept();
        if (!socket || programs_.size() == max_connections) {
            return;
        }
        auto connection = std::make_unique<Connection>(std::move(socket), rnic_);
        os::Descriptor process{static_cast<int>(syscall(SYS_pidfd_open, connection->pid(), 0))};
        if (!process && errno == ESRCH) {
            return;
        }
        next_token_ += 2;
        watch(connection->socket(), next_token_);
        watch(process.get(), next_token_ + 1);
        programs_[next_token_] = {std::move(connection), std::move(process)};
    }

    void read_from_tap() {
        frame_.resize(device_.port().settings().mtu + sizeof(wire::EthernetHeader) + 1);
        for (std::size_t count = 0; count < max_burst; ++count) {
            const ssize_t length = read(tap_.get(), frame_.data(), frame_.size());
            if (length <= 0) {
                return;
            }
            device_.host_frames().send_host_frame(std::span{frame_}.first(length));
        }
    }

    /// Linux may drop a frame, as on any interface.
    void write_to_tap(std::span<const std::byte> head, std::span<const std::byte> rest) {
        const std::array<iovec, 2> parts{{{const_cast<std::byte*>(head.data()), head.size()},
                                          {const_cast<std::byte*>(rest.data()), rest.size()}}};
        if (writev(tap_.get(), parts.data(), parts.size()) > 0) {
            next_look_ = std::min(next_look_, device_.now() + busy_interval);
        }
    }

    Engine& host_;
    Device& device_;
    ServerSettings settings_;
    Rnic rnic_;
    os::Descriptor epoll_{epoll_create1(EPOLL_CLOEXEC)};
    std::unique_ptr<os::Listener> listener_;
    os::Descriptor tap_;
    std::vector<std::byte> frame_;
    std::map<std::uint64_t, Program> programs_;
    std::uint64_t next_token_ = 0;
    std::uint64_t received_messages_ = 0;
    Time next_look_;
    Time busy_until_;
    /// Since the last `advance`.
    bool has_transmitted_ = false;
};

}  // namespace

std::unique_ptr<Server> make_server(Engine& host, Device& device, ServerSettings settings) {
    return std::make_unique<RunningServer>(host, device, std::move(settings));
}

}  // namespace spindrift::rnic::verbs
