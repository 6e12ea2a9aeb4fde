#include "rnic_emu/verbs/service/connection.hpp"

namespace spindrift::rnic::verbs {
namespace {

Outcome refuse(Reason& reply, std::errc error, std::string_view reason) {
    reason.copy(reply.data(), reply.size() - 1);
    return {error};
}

Outcome refuse_as_unreachable(Reason& reply) {
    return refuse(reply, std::errc::operation_not_permitted,
                  "the RNIC cannot reach this program's memory: run both as one user, in one pid namespace, "
                  "with kernel.yama.ptrace_scope at most 1");
}

}  // namespace

Connection::Connection(os::Descriptor socket, Rnic& rnic)
    : socket_(std::move(socket)), pid_(os::peer_of(socket_.get()).pid), rnic_(rnic) {}

Connection::~Connection() {
    if (session_.use_count() > 1) {
        end_process();
        session_->destroy_objects_of(process_);
    }
}

void Connection::end_process() {
    pid_ = 0;
    if (session_) {
        session_->queues().end_process(process_);
    }
}

bool Connection::serve() {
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
    if (session_) {
        session_->queues().take_requests();
    }
    deliver();
    const auto message = std::span{room}.first(length);
    return std::apply(
        [&]<typename... Command>(const Command&...) {
            return ((header.code == code_of<Command>() && answer<Command>(message)) || ...);
        },
        Commands{});
}

template <typename Command>
bool Connection::answer(std::span<const std::byte> message) {
    Request<Command> request;
    constexpr bool begins =
        std::is_same_v<Command, Open> || std::is_same_v<Command, Join> || std::is_same_v<Command, StandBy>;
    const bool is_in_turn =
        std::is_same_v<Command, Describe> || std::is_same_v<Command, ReadCounters> || begins == !session_;
    if (message.size() != sizeof request || !is_in_turn) {
        return false;
    }
    std::memcpy(&request, message.data(), sizeof request);
    Response<Command> response{};
    const Outcome outcome = run(std::as_const(request.command), response.reply);
    deliver();
    if (std::is_same_v<Command, StandBy> && outcome.error != std::errc{}) {
        return false;
    }
    response.error = static_cast<std::int32_t>(outcome.error);
    const std::span passed{outcome.passed.begin(),
                           std::ranges::find(outcome.passed, -1, &os::Descriptor::get)};
    return os::send_message(socket_.get(), std::as_bytes(std::span{&response, 1}), passed) >= 0;
}

void Connection::deliver() {
    if (session_) {
        session_->queues().deliver();
    }
}

void Connection::enter(std::shared_ptr<Session> session) {
    session_ = std::move(session);
    process_ = session_->queues().add_process(pid_);
}

// NOLINTNEXTLINE(readability-make-member-function-const): the template would then be the better match
Outcome Connection::run(const Describe& /*command*/, Description& reply) {
    reply = rnic_.description;
    reply.sessions = static_cast<std::uint32_t>(rnic_.sessions.size());
    reply.now_ns = (rnic_.device.now() - Time{}).nanoseconds();
    return {};
}

// NOLINTNEXTLINE(readability-make-member-function-const): as above
Outcome Connection::run(const ReadCounters& /*command*/, Counters& reply) {
    reply = rnic_.device.counters();
    return {};
}

Outcome Connection::run(const Open& command, Open::Reply& reply) {
    const Tenants& tenants = rnic_.device.tenants();
    const std::string_view name{command.tenant.begin(), std::ranges::find(command.tenant, '\0')};
    const auto tenant = name.empty() ? default_tenant : tenants.find(name);
    if (const Refusal refusal = tenant ? check_weight(command.weight) : tenants.explain_unknown(name)) {
        return refuse(reply.refusal, std::errc::invalid_argument, *refusal);
    }
    if (!ProcessMemory::read_word(pid_, command.probe_address)) {
        return refuse_as_unreachable(reply.refusal);
    }
    Channel notices;
    Outcome outcome{{}, {os::create_shared_memory(sizeof(Doorbells)), notices.open()}};
    os::Mapping doorbells{outcome.passed[0], sizeof(Doorbells)};
    if (!doorbells || !outcome.passed[1]) {
        return refuse(reply.refusal, std::errc::too_many_files_open,
                      "the RNIC has run out of file descriptors");
    }
    const Share share{*tenant, command.is_latency_sensitive != 0, static_cast<std::int32_t>(command.weight)};
    const auto usage = rnic_.usages.find(command.program);
    const Queues::Owner owner{share, command.first_qpn,
                              usage != rnic_.usages.end() ? usage->second : rnic_.usages[0],
                              rnic_.settings.log};
    enter(std::make_shared<Session>(rnic_, owner, std::move(doorbells), std::move(notices)));
    reply.secret = session_->secret();
    return outcome;
}

Outcome Connection::run(const Join& command, Reason& reply) {
    const auto found = std::ranges::find(rnic_.sessions, command.secret, &Session::secret);
    if (found == rnic_.sessions.end()) {
        return refuse(reply, std::errc::no_such_device,
                      "the device is no longer open: its descriptors were closed, or the RNIC was restarted");
    }
    if (!ProcessMemory::read_word(pid_, command.probe_address)) {
        return refuse_as_unreachable(reply);
    }
    enter((*found)->shared_from_this());
    return {};
}

Outcome Connection::run(const StandBy& command, Nothing& /*reply*/) {
    const auto found = std::ranges::find(rnic_.sessions, command.secret, &Session::secret);
    if (found == rnic_.sessions.end() || pid_ == 0) {
        return {std::errc::no_such_device};
    }
    enter((*found)->shared_from_this());
    return {session_->queues().stand_by(process_, command.fork) ? std::errc{} : std::errc::not_enough_memory};
}

}  // namespace spindrift::rnic::verbs
