#include "tests/fuzz/rnic_rig.hpp"

#include "rnic_emu/recovery/schemes/fasr/fasr.hpp"
#include "rnic_emu/recovery/schemes/irn.hpp"
#include "rnic_emu/recovery/schemes/nic_sr.hpp"

namespace spindrift::fuzz {

rnic::Settings draw_rnic_settings(Input& input) {
    using namespace rnic::recovery;
    rnic::Settings settings{
        .ack_every = input.pick({4U, 1U}),
        .window = input.pick({0U, 4U, 32U}),
        .congestion_control = std::string{input.one_of(rnic::congestion::kinds().names())},
        .entropy = std::string{input.one_of(rnic::entropy::kinds().names())},
        .trimmed_priorities = std::vector<Priority>(input.below(2), default_roce_priority),
        .receipt_timeout = microseconds(20),
        .receive_buffer = kibibytes(16),
        .path_mtu = 256,
        .ack_timeout = microseconds(100),
        .connect_timeout = milliseconds(20),
        .recovery = std::string{input.one_of(kinds().names())},
        .round_trip = microseconds(2),
        .reorder_packets = input.pick({64U, 4U, 0U}),
        .scheduler = std::string{input.one_of(rnic::scheduler::kinds().names())}};
    if (input.rarely()) {
        settings.host_rate = gbps(1);
    }
    if (input.rarely()) {
        settings.on_chip_memory = kibibytes(1);
        settings.qp_context = Bytes{600};
    }
    if (input.rarely()) {
        settings.ack_dscp = wire::cnp_dscp;
    }
    settings.schemes.of<NicSr::Settings>().bitmap = input.pick({256U, 64U});
    settings.schemes.of<Irn::Settings>().bitmaps = input.rarely() ? Irn::Place::host : Irn::Place::chip;
    auto& fasr = settings.schemes.of<Fasr::Settings>();
    fasr.records = input.pick({16U, 1U, 2U});
    fasr.blocks = input.pick({16U, 1U, 2U});
    fasr.lease = microseconds(500);
    return settings;
}

Headers headers_between(int from, int to, bool ipv6) {
    return {.source_mac = test::mac_of(from),
            .destination_mac = test::mac_of(to),
            .source = test::address_of(from, ipv6),
            .destination = test::address_of(to, ipv6),
            .traffic_class = wire::traffic_class(default_roce_dscp, wire::Ecn::ect0)};
}

void run_briefly(test::Link& link, Duration span, int most_events) {
    link.run_until([&] { return most_events-- == 0; }, span);
}

}  // namespace spindrift::fuzz
