// Two hosts whose workloads, and one more client each, connect while their CM messages are tampered with.
// Also checks that frames are sound and that every packet is returned.
#include "apps/host/host.hpp"
#include "apps/workload/kinds/broadcast/protocol.hpp"
#include "apps/workload/kinds/broadcast/settings.hpp"
#include "apps/workload/kinds/flows/lists.hpp"
#include "apps/workload/kinds/stream/kind.hpp"
#include "common/core/heap_pool.hpp"
#include "tests/fuzz/rnic_rig.hpp"
#include "tests/fuzz/target.hpp"

namespace spindrift::fuzz {
namespace {

using namespace rnic;
using namespace apps::workload;
using wire::CmKind;
using wire::CmMessage;

constexpr std::uint64_t connected_service = wire::ip_service_id(7);
constexpr std::uint64_t datagram_service = wire::datagram_service_id(7);

/// Calls the connection manager in any order, with ids that may have ended.
class Client {
public:
    Client(Device& device, const wire::IpAddress& peer)
        : device_(device), peer_(peer), pd_(*device.allocate_pd(memory_)), cq_(*device.create_cq(16)) {
        device.cm().listen(connected_service, channel_);
        device.cm().listen(datagram_service, channel_);
    }

    void act(Input& input) {
        while (!channel_.empty()) {
            if (const CmEvent event = channel_.pop_front(); event.kind == CmEvent::Kind::requested) {
                ids_.push_back(event.id);
            }
        }
        ConnectionManager& cm = device_.cm();
        const ConnectionId id = ids_[ids_.size() - 1 - input.below(std::min<std::size_t>(ids_.size(), 3))];
        ConnectRequest request{.path = {peer_}, .service_id = connected_service, .patience = milliseconds(5)};
        switch (input.below(10)) {
            case 0:
            case 1:
                cm.connect(channel_, request, draw_endpoint(input), ids_.emplace_back());
                break;
            case 2:
            case 3:
                cm.accept(id, draw_endpoint(input));
                break;
            case 4:
                cm.establish(id);
                break;
            case 5:
                cm.disconnect(id);
                break;
            case 6:
                cm.reject(id);
                break;
            case 7:
                request.service_id = datagram_service;
                cm.look_up(channel_, request, {}, ids_.emplace_back());
                break;
            case 8:
                cm.answer_lookup(id, input.flag() ? std::optional<Qpn>{17} : std::nullopt);
                break;
            default:
                input.flag() ? cm.forget(id) : static_cast<void>(device_.destroy_qp(latest_qpn_));
        }
    }

    /// So that no event comes once it has gone.
    void leave() {
        device_.cm().stop_listening(connected_service);
        device_.cm().stop_listening(datagram_service);
        while (!channel_.empty()) {
            ids_.push_back(channel_.pop_front().id);
        }
        std::ranges::for_each(ids_, [&](ConnectionId id) { device_.cm().forget(id); });
    }

private:
    Endpoint draw_endpoint(Input& input) {
        latest_qpn_ = *device_.create_qp({pd_, cq_, cq_, 1, 1});
        device_.modify_qp(latest_qpn_, {.state = QpState::init, .access = Access::all});
        return {.qpn = latest_qpn_, .own_psn = input.flag() ? std::optional{Psn{5}} : std::nullopt};
    }

    Device& device_;
    wire::IpAddress peer_;
    test::TestMemory memory_;
    PdId pd_;
    CqId cq_;
    CmChannel channel_;
    std::vector<ConnectionId> ids_{0};
    Qpn latest_qpn_ = 0;
};

Part draw_workload(Input& input, std::uint32_t own) {
    const wire::IpAddress peer = test::address_of(own == 0 ? 1 : 0);
    switch (input.below(3)) {
        case 0:
            return StreamSettings{
                .to = peer, .op = input.below<Op>(3), .size = {600}, .count = 4, .qps = 2, .depth = 2};
        case 1:
            return FlowListSettings{{{peer, {}, 600}, {peer, microseconds(50), 1}}};
        default:
            return BroadcastSettings{.to = {peer},
                                     .algorithm = Algorithm::unicast,
                                     .op = input.below<Op>(2),
                                     .size = {600},
                                     .count = 3,
                                     .depth = 2};
    }
}

std::unique_ptr<Host> draw_host(Input& input, int index, PacketPool& pool) {
    HostSettings settings{.rnic = draw_rnic_settings(input),
                          .port = test::port_of(index, {.rate = gbps(10)})};
    if (input.flag()) {
        settings.workloads.push_back({.name = "w", .part = draw_workload(input, index)});
    }
    return make_host(settings, pool, {.seed = 1U + index, .min_cm_interval = {}});
}

class Run {
public:
    explicit Run(Input& input, HeapPool& pool)
        : input_(input),
          pool_(pool),
          hosts_{draw_host(input, 0, pool), draw_host(input, 1, pool)},
          clients_{Client{hosts_[0]->device(), test::address_of(1)},
                   Client{hosts_[1]->device(), test::address_of(0)}},
          link_(*hosts_[0], *hosts_[1], pool) {
        link_.filter = [this](int from, const wire::Frame& frame) { return carry(from, frame); };
    }

    void step() {
        const std::uint32_t choice = input_.below(16);
        const int side = input_.below<int>(2);
        if (choice < 6) {
            run_briefly(link_, input_.span() * 16, 20);
        } else if (choice < 11) {
            clients_[side].act(input_);
        } else if (choice < 15) {
            inject(side);
        } else if (input_.rarely()) {
            input_.flag() ? hosts_[side]->stop_workloads(link_.now()) : hosts_[side]->give_up(link_.now());
        }
    }

    void finish() {
        std::ranges::for_each(clients_, &Client::leave);
        for (const auto& host : hosts_) {
            host->stop(link_.now());
        }
        run_briefly(link_, seconds(10), 200);
        for (const auto& host : hosts_) {
            for (const Result& result : host->snapshot().workloads) {
                require(result.completed <= result.messages, "no more messages complete than there are");
            }
        }
    }

private:
    bool carry(int from, const wire::Frame& frame) {
        const std::span bytes{frame.data, frame.datagram_end};
        require(!frame.is_roce || is_sound(bytes), "an RNIC sends sound frames");
        auto message = frame.is_roce ? wire::decode_cm(frame) : std::nullopt;
        if (!message) {
            return !input_.rarely();
        }
        said_[from].push_back(*message);
        const std::uint8_t fate = input_.byte();
        if (fate >= 224) {
            tamper(*message);
            std::ranges::copy(cm_frame(headers_between(from, 1 - from), *message), frame.data);
        }
        return fate % 8 != 7;
    }

    void tamper(CmMessage& message) {
        std::array<std::byte, wire::mad_length> mad{};
        if (input_.flag()) {
            input_.scramble(std::span{message.private_data}.first(92));
        } else {
            wire::encode(message, mad);
            input_.scramble(mad);
            message = wire::decode_cm(mad).value_or(message);
        }
        // A host rightly maps up to 2 GiB for messages that it need not verify, which only takes time.
        if (message.service_id == service_id) {
            wire::view_as<Offer>(message.private_data.data()).verify = 1;
        } else if (message.service_id == broadcast::service_id) {
            wire::view_as<broadcast::Invitation>(message.private_data.data()).verify = 1;
        }
    }

    /// What the peer has said before, or an answer to what this side has, and perhaps of another kind.
    void inject(int to) {
        const bool answers = input_.flag();
        const std::vector<CmMessage>& source = said_[answers ? to : 1 - to];
        CmMessage message = source.empty() ? CmMessage{.service_id = connected_service, .path_mtu = 256}
                                           : source[source.size() - 1 - input_.below(source.size())];
        if (answers) {
            std::swap(message.local_id, message.remote_id);
        }
        if (answers || input_.flag()) {
            message.kind = static_cast<CmKind>(static_cast<std::uint32_t>(CmKind::request) + input_.below(9));
        }
        if (input_.flag()) {
            tamper(message);
        }
        Packet packet = to_fenced_packet(pool_, cm_frame(headers_between(1 - to, to), message));
        hosts_[to]->receive(link_.now(), 0, {&packet, 1});
    }

    Input& input_;
    HeapPool& pool_;
    std::array<std::unique_ptr<Host>, 2> hosts_;
    std::array<Client, 2> clients_;
    test::Link link_;
    std::array<std::vector<CmMessage>, 2> said_;
};

}  // namespace

std::vector<std::string> seeds() {
    return random_seeds();
}

void run(Input& input) {
    HeapPool pool{512};
    {
        Run steps{input, pool};
        while (!input.empty()) {
            steps.step();
        }
        steps.finish();
    }
    require(pool.in_use() == 0, "every packet is returned");
}

}  // namespace spindrift::fuzz
