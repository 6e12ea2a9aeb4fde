// Puts CM messages on the wire, as management datagrams of QP 1.
#include "common/wire/icrc.hpp"
#include "rnic_emu/cm/connection_manager.hpp"
#include "rnic_emu/objects/objects.hpp"

namespace spindrift::rnic {

void ConnectionManager::transmit(const Path& path, const wire::CmMessage& message) {
    constexpr std::uint32_t body_length = sizeof(wire::Deth) + wire::mad_length;
    const auto addressing = nic_.port.addressing(path);
    if (!addressing) {
        return;
    }
    if (nic_.environment.cm_carrier != nullptr) {
        nic_.environment.cm_carrier->carry(addressing->source, path.destination, message);
        return;
    }
    const wire::RocePath headers{*addressing};
    const Packet packet = nic_.pool.allocate(headers.frame_length(body_length));
    if (!packet) {
        return;
    }
    const auto bth = wire::Bth::make(wire::Opcode::ud_send_only, wire::management_qpn, management_psn_);
    management_psn_ += 1;
    const wire::Frame frame = headers.stamp(packet.data(), bth, body_length);
    frame.extension<wire::Deth>() = {wire::Be32{wire::management_queue_key},
                                     wire::Be32{wire::management_qpn}};
    wire::encode(message, std::span<std::byte, wire::mad_length>{frame.payload(), wire::mad_length});
    wire::write_icrc(frame);
    nic_.port.send(device_.now(), packet, path.destination, addressing->pcp);
    nic_.wake();
}

}  // namespace spindrift::rnic
