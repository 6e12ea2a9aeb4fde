// Receipts: the peer confirms each packet with what it met on its way. This keeps a QP's flight by them, and
// tells its congestion control and its entropy scheme. docs/explanations/transports.md has the rules.
#pragma once

#include "rnic_emu/congestion/regulator.hpp"
#include "rnic_emu/entropy/scheme.hpp"
#include "rnic_emu/transport/transport.hpp"

namespace spindrift::rnic {

/// The time is the transport's.
class Feedback {
public:
    Feedback(const Settings& settings, std::span<const TrafficClass> classes, std::uint64_t seed,
             Transport& transport, congestion::Regulator& regulator);

    bool needs_receipts(std::uint8_t traffic_class) const { return use_of(traffic_class).needs_receipts; }

    /// For a QP that is being connected, and has its recovery scheme.
    void attach(QueuePair& qp, const wire::RoceAddressing& path, std::optional<bool> peer_has_receipts);

    /// For a paced QP's request or response, whose ICRC is still to be computed.
    void on_sent(QueuePair& qp, Packet packet, bool is_resend);
    void on_lost(QueuePair& qp, congestion::Lost::Cause cause);

    // For a QP whose receipts are not off.
    /// After the transport has taken an RC packet.
    void on_arrival(QueuePair& qp, const Arrival& arrival);
    void on_trimmed(QueuePair& qp, const wire::Frame& frame);
    void on_receipt(QueuePair& qp, Packet packet, const wire::Frame& frame);

    /// For a QP that has receipts: gives up the packets that have had none for too long.
    void expire(QueuePair& qp);

    Counts scheme_counts() const;

private:
    struct Use {
        bool needs_receipts;
        bool needs_telemetry;
        bool is_trimmed;
        std::uint8_t ack_dscp;
        Duration timeout;
        /// Null unless it sprays.
        entropy::AnySource* entropy;
    };

    struct Flow {
        std::uint16_t source_port = 0;
        std::uint8_t traffic_class = 0;
        std::uint8_t hop_limit = 0;
        /// The answers without a receipt after which it stops asking.
        std::uint8_t patience = 0;
    };

    const Use& use_of(std::uint8_t traffic_class) const { return uses_[use_of_dscp_[traffic_class >> 2]]; }
    const Use& use_of(const QueuePair& qp) const { return use_of(flows_[qp.slot()].traffic_class); }

    /// The peer has shown that it has receipts. It may have before.
    void agree(QueuePair& qp);
    void owe_receipt(QueuePair& qp, const wire::Frame& frame, wire::ReceiptEth header,
                     const wire::Telemetry* telemetry);
    void on_acknowledged(QueuePair& qp);
    void on_asked_again(QueuePair& qp, const Arrival& request);
    void note_silent_loss(const QueuePair& qp) const;
    /// The peer is there, so the QP's timers start again.
    void note_life(QueuePair& qp);

    Transport& transport_;
    congestion::Regulator& regulator_;
    std::vector<Use> uses_;
    std::array<std::uint8_t, 64> use_of_dscp_{};
    std::vector<std::pair<const entropy::Kind*, std::unique_ptr<entropy::AnySource>>> sources_;
    /// By QP slot, for those whose receipts are not off.
    std::vector<Flow> flows_;
};

}  // namespace spindrift::rnic
