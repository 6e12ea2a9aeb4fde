#include "common/driver/dpdk/memif_relay.hpp"

#include <algorithm>

#include <fcntl.h>

#include "common/wire/endian.hpp"

namespace spindrift::dpdk {
namespace {

// From memif's protocol, version 2.
constexpr std::size_t message_length = 128;
constexpr std::uint16_t init_message = 3;
constexpr std::uint16_t connected_message = 7;
constexpr std::size_t id_offset = 4;

constexpr std::size_t max_connections = 256;

std::string path_of(const os::Descriptor& handle) {
    return "/proc/self/fd/" + std::to_string(handle.get());
}

os::Descriptor handle_on(const std::filesystem::path& file) {
    os::Descriptor handle{open(file.c_str(), O_PATH | O_CLOEXEC)};
    if (!handle) {
        throw std::system_error{errno, std::generic_category(), "cannot open " + file.string()};
    }
    return handle;
}

std::filesystem::path make_private_folder() {
    const char* chosen = std::getenv("TMPDIR");
    const std::filesystem::path parent = chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
    std::string name = parent / "spindrift-memif.XXXXXX";
    if (mkdtemp(name.data()) == nullptr) {
        throw std::system_error{errno, std::generic_category(),
                                "memif needs to write in " + parent.string() + ", or in another TMPDIR"};
    }
    return name;
}

std::string address_of(const ControlSocket& socket) {
    return socket.is_abstract ? '\0' + socket.path : socket.path;
}

bool is_readable(const os::Descriptor& socket) {
    pollfd watched{.fd = socket.get(), .events = POLLIN};
    return poll(&watched, 1, 0) > 0;
}

}  // namespace

MemifRelay::MemifRelay(const DeviceSpec& spec)
    : spec_(spec),
      outer_(*spec.control_socket()),
      folder_(make_private_folder()),
      folder_handle_(handle_on(folder_)) {
    if (!outer_.is_server) {
        listener_.emplace(path_of(folder_handle_) + "/socket", SOCK_SEQPACKET);
        hide_inner_socket();
    }
}

MemifRelay::~MemifRelay() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
}

void MemifRelay::hide_inner_socket() {
    inner_handle_ = handle_on(folder_ / "socket");
    std::filesystem::remove_all(std::exchange(folder_, {}));
}

DeviceSpec MemifRelay::redirect(DeviceSpec spec) const {
    spec.set("socket", outer_.is_server ? path_of(folder_handle_) + "/socket" : path_of(inner_handle_));
    spec.set("socket-abstract", "no");
    return spec;
}

void MemifRelay::listen() {
    if (listener_) {
        return;
    }
    hide_inner_socket();
    listener_.emplace(address_of(outer_), SOCK_SEQPACKET, ACCESSPERMS);
    const uid_t owner = spec_.get_number("owner-uid").value_or(-1);
    const gid_t group = spec_.get_number("owner-gid").value_or(-1);
    if (!outer_.is_abstract && chown(outer_.path.c_str(), owner, group) != 0) {
        throw std::system_error{errno, std::generic_category(), "cannot change the owner of " + outer_.path};
    }
}

bool MemifRelay::dial() {
    connections_.clear();
    dialled_ = os::connect_to(address_of(outer_), SOCK_SEQPACKET | SOCK_NONBLOCK);
    return static_cast<bool>(dialled_);
}

void MemifRelay::add_descriptors(std::vector<pollfd>& watched) const {
    using enum Connection::State;
    watched.push_back({listener_->descriptor(), POLLIN});
    for (const Connection& connection : connections_) {
        if (connection.state <= established) {
            watched.push_back({connection.driver.get(), POLLIN});
        }
        if (connection.state == negotiating || connection.state == established) {
            watched.push_back({connection.peer.get(), POLLIN});
        }
    }
}

void MemifRelay::accept() {
    os::Descriptor caller = listener_->accept();
    if (!caller || connections_.size() == max_connections) {
        return;
    }
    if (!outer_.is_server) {
        connections_.push_back({std::move(dialled_), std::move(caller)});
    } else if (os::Descriptor driver = os::connect_to(path_of(inner_handle_), SOCK_SEQPACKET)) {
        connections_.push_back({std::move(caller), std::move(driver), Connection::State::awaiting_greeting});
    }
}

void MemifRelay::pump() {
    using enum Connection::State;
    accept();
    for (Connection& connection : connections_) {
        if (connection.state <= established && is_readable(connection.driver)) {
            pass(connection, false);
        }
        if ((connection.state == negotiating || connection.state == established) &&
            is_readable(connection.peer)) {
            pass(connection, true);
        }
    }
    connections_.remove_if([](const Connection& connection) { return connection.state == over; });
}

void MemifRelay::pass(Connection& connection, bool is_from_peer) {
    using enum Connection::State;
    // Once connected, an end says nothing but goodbye, and the driver takes anything else for that too.
    if (connection.state == established) {
        connection.state = orphaned;
        connection.peer = {};
        return;
    }
    const int from = (is_from_peer ? connection.peer : connection.driver).get();
    const int to = (is_from_peer ? connection.driver : connection.peer).get();
    std::array<std::byte, message_length> message{};
    os::Descriptor passed;
    if (os::receive_message(from, message, {&passed, 1}) != std::ssize(message) ||
        os::send_message(to, message, {&passed, passed ? 1U : 0U}) < 0) {
        connection.state = over;
        return;
    }
    const auto type = wire::load<std::uint16_t>(message.data());
    connection.state = type == connected_message && connection.id ? established : negotiating;
    if (type == init_message && !connection.id) {
        connection.id = wire::load<Id>(&message[id_offset]);
    }
}

bool MemifRelay::is_established(Id id) const {
    const auto has = [&](Connection::State state) {
        return std::ranges::any_of(
            connections_, [&](const Connection& each) { return each.id == id && each.state == state; });
    };
    return has(Connection::State::established) && !has(Connection::State::orphaned);
}

void MemifRelay::release(Id id) {
    connections_.remove_if([&](const Connection& connection) {
        return connection.id == id && connection.state == Connection::State::orphaned;
    });
}

}  // namespace spindrift::dpdk
