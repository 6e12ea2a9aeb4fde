#include "rnic_emu/verbs/service/session.hpp"

#include <random>

namespace spindrift::rnic::verbs {
namespace {

Secret draw_secret() {
    std::random_device source;
    return std::uniform_int_distribution<Secret>{}(source);
}

}  // namespace

Session::Session(Rnic& rnic, const Queues::Owner& owner, os::Mapping doorbells, Channel notices)
    : rnic_(rnic),
      secret_(draw_secret()),
      notices_(std::move(notices)),
      queues_(rnic.device, owner, std::move(doorbells), notices_) {
    rnic_.sessions.push_back(this);
}

Session::~Session() {
    rnic_.cm_ids.destroy_all(queues_);
    std::erase(rnic_.sessions, this);
}

bool Session::flush_channels() {
    notices_.flush();
    return queues_.flush_channels() && !notices_.has_overflowed();
}

void Session::destroy_objects_of(Process process) {
    queues_.deliver();
    std::set<Qpn> qpns;
    for (const auto& [object, maker] : std::map{makers_}) {
        const auto [kind, handle] = object;
        if (maker != process) {
            continue;
        }
        // The ids of requests have no maker.
        if (kind == Kind::channel) {
            rnic_.cm_ids.destroy_all(queues_, queues_.channel(handle).get());
        }
        if (const auto qpn = kind == Kind::qp ? queues_.qpn_of(handle) : std::nullopt) {
            qpns.insert(*qpn);
        }
        Nothing reply;
        perform(Destroy{kind, handle}, reply, process);
        makers_.erase(object);
    }
    rnic_.cm_ids.disconnect_all(queues_, qpns);
}

std::optional<Kind> Session::kind_made_by(const RegisterMemory& command) {
    return command.replaced == 0 ? std::optional{Kind::region} : std::nullopt;
}

std::optional<Kind> Session::kind_made_by(const CmCall& command) {
    return command.verb == CmCall::Verb::create ? std::optional{Kind::cm_id} : std::nullopt;
}

Outcome Session::perform(const RegisterMemory& command, Created& reply, Process process) {
    return queues_.run(command, reply, process);
}

Outcome Session::perform(const InheritMemory& command, InheritMemory::Reply& reply, Process process) {
    return queues_.run(command, reply, process);
}

Outcome Session::perform(const CreateQp& command, CreateQp::Reply& reply, Process process) {
    return queues_.run(command, reply, process);
}

// NOLINTNEXTLINE(readability-make-member-function-const): the template would then be the better match
Outcome Session::perform(const FindSource& command, wire::IpAddress& reply, Process /*process*/) {
    const auto addressing = rnic_.device.port().addressing(path_of(command.path), true);
    if (!addressing) {
        return {std::errc::network_unreachable};
    }
    reply = addressing->source;
    return {};
}

Outcome Session::perform(const ModifyQp& command, Nothing& /*reply*/, Process /*process*/) {
    return queues_.run(command, rnic_.cm_ids.extensions_of(command.path.destination, command.remote_qpn));
}

Outcome Session::perform(const CmCall& command, Created& reply, Process /*process*/) {
    return rnic_.cm_ids.run(queues_, command, reply);
}

Outcome Session::perform(const Destroy& command, Nothing& reply, Process /*process*/) {
    Outcome outcome = command.kind == Kind::cm_id ? Outcome{rnic_.cm_ids.destroy(queues_, command.handle)}
                                                  : queues_.run(command, reply);
    if (outcome.error == std::errc{}) {
        makers_.erase({command.kind, command.handle});
    }
    return outcome;
}

}  // namespace spindrift::rnic::verbs
