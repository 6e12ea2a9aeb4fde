#include "rnic_emu/port/datapath.hpp"

#include "rnic_emu/api/siblings.hpp"

namespace spindrift::rnic {
namespace {

PortSettings with_room(PortSettings port, std::uint32_t extension_length) {
    port.extension_length = extension_length;
    return port;
}

}  // namespace

Datapath::Datapath(Engine& own_engine, const Settings& rnic_settings, const PortSettings& port_settings,
                   std::span<const TrafficClass> classes, PacketPool& packet_pool, const Environment& driver)
    : engine(own_engine),
      settings(rnic_settings),
      environment(driver),
      pool(packet_pool),
      port(with_room(port_settings, settings.extension_length(classes)), PriorityMap{classes}, pool, drops),
      transport(settings, port_settings.nominal_rate(), classes, environment.seed, pool),
      qps(environment.seed, environment.lane,
          environment.siblings != nullptr ? environment.siblings->count() : 1),
      egress(settings, environment, classes, transport, qps, port, pool, drops) {
    transport.siblings = environment.siblings;
}

void Datapath::lose_completion(const Completion& completion) {
    ++transport.counters.cq_overruns;
    // One that tells of an error comes from a QP that has failed already.
    if (QueuePair* qp = qps.find(completion.qpn); qp != nullptr && completion.status == Status::success) {
        transport.fail_by_overrun(*qp, completion);
        egress.schedule(*qp);
        wake();
    }
}

}  // namespace spindrift::rnic
