#include "rnic_emu/verbs/service/session.hpp"

namespace spindrift::rnic::verbs {
namespace {

Outcome refuse(Open::Reply& reply, std::errc error, std::string_view reason) {
    reason.copy(reply.refusal.data(), reply.refusal.size() - 1);
    return {error};
}

}  // namespace

Session::Session(os::Descriptor socket, Device& device, CmIds& cm_ids, const Description& description)
    : socket_(std::move(socket)),
      pid_(os::peer_of(socket_.get()).pid),
      device_(device),
      cm_ids_(cm_ids),
      description_(description) {}

Session::~Session() {
    if (queues_) {
        cm_ids_.destroy_all(*queues_);
    }
}

bool Session::serve() {
    std::array<std::byte, 1024> room;
    const ssize_t length = os::receive_message(socket_.get(), room);
    if (length < static_cast<ssize_t>(sizeof(RequestHeader))) {
        return length < 0 && errno == EAGAIN;
    }
    RequestHeader header;
    std::memcpy(&header, room.data(), sizeof header);
    if (header.version != protocol_version) {
        const std::int32_t error = EPROTO;
        os::send_message(socket_.get(), std::as_bytes(std::span{&error, 1}));
        return false;
    }
    // What the program posted before it asked comes first, and nothing that names a queue outlives it.
    take_requests();
    deliver();
    const auto message = std::span{room}.first(length);
    return std::apply(
        [&]<typename... Command>(const Command&...) {
            return ((header.code == code_of<Command>() && answer<Command>(message)) || ...);
        },
        Commands{});
}

template <typename Command>
bool Session::answer(std::span<const std::byte> message) {
    Request<Command> request;
    const bool is_in_turn =
        std::is_same_v<Command, Describe> || std::is_same_v<Command, Open> != queues_.has_value();
    if (message.size() != sizeof request || !is_in_turn) {
        return false;
    }
    std::memcpy(&request, message.data(), sizeof request);
    Response<Command> response{};
    const Outcome outcome = run(std::as_const(request.command), response.reply);
    deliver();
    response.error = static_cast<std::int32_t>(outcome.error);
    const std::span passed{outcome.passed.begin(),
                           std::ranges::find(outcome.passed, -1, &os::Descriptor::get)};
    return os::send_message(socket_.get(), std::as_bytes(std::span{&response, 1}), passed) >= 0;
}

bool Session::flush_channels() {
    notices_.flush();
    return !queues_ || (queues_->flush_channels() && !notices_.has_overflowed());
}

Outcome Session::run(const Describe& /*command*/, Description& reply) {
    reply = description_;
    return {};
}

Outcome Session::run(const Open& command, Open::Reply& reply) {
    const std::string_view name{command.tenant.begin(), std::ranges::find(command.tenant, '\0')};
    const auto tenant = name.empty() ? default_tenant : device_.tenants().find(name);
    if (const Refusal refusal =
            tenant ? check_weight(command.weight) : device_.tenants().explain_unknown(name)) {
        return refuse(reply, std::errc::invalid_argument, *refusal);
    }
    std::array<std::byte, 8> probed{};
    const Transfer probe{command.probe_address, probed.data(), probed.size()};
    if (ProcessMemory{pid_}.gather({&probe, 1}) == 0) {
        return refuse(
            reply, std::errc::operation_not_permitted,
            "the RNIC cannot reach this program's memory: run both as one user, in one pid namespace, "
            "with kernel.yama.ptrace_scope at most 1");
    }
    Outcome outcome{{}, {os::create_shared_memory(sizeof(Doorbells)), notices_.open()}};
    os::Mapping doorbells{outcome.passed[0], sizeof(Doorbells)};
    if (!doorbells || !outcome.passed[1]) {
        return refuse(reply, std::errc::too_many_files_open, "the RNIC has run out of file descriptors");
    }
    const Share share{*tenant, command.is_latency_sensitive != 0, static_cast<std::int32_t>(command.weight)};
    queues_.emplace(device_, pid_, share, command.first_qpn, std::move(doorbells), notices_);
    return outcome;
}

Outcome Session::run(const FindSource& command, wire::IpAddress& reply) {
    const auto addressing = device_.port().addressing(path_of(command.path));
    if (!addressing) {
        return {std::errc::network_unreachable};
    }
    reply = addressing->source;
    return {};
}

Outcome Session::run(const CmCall& command, Created& reply) {
    return cm_ids_.run(*queues_, command, reply);
}

Outcome Session::run(const Destroy& command, Nothing& reply) {
    return command.kind == Kind::cm_id ? Outcome{cm_ids_.destroy(*queues_, command.handle)}
                                       : queues_->run(command, reply);
}

}  // namespace spindrift::rnic::verbs
