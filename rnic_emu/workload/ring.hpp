// One member of a ring collective. It sends each step to its successor as a WRITE with immediate, and only
// when the step before has arrived from its predecessor.
#pragma once

#include "rnic_emu/workload/server.hpp"
#include "rnic_emu/workload/settings.hpp"
#include "rnic_emu/workload/workload.hpp"

namespace spindrift::rnic::workload {

/// A member that fails disconnects from its successor, which then cannot go on either. So a failure travels
/// round the ring, and ends every member.
class Ring final : public Workload, private FlowOwner, private ChannelOwner {
public:
    Ring(const Context& context, const RingSettings& settings, Server& server);

    void advance() override;
    void stop() override;
    Progress progress() const override;

private:
    /// Steps that are sent and not yet acknowledged. Data and ACKs take as long, so few ever are.
    static constexpr std::uint32_t max_depth = 64;

    enum class Inbound : std::uint8_t { expected, open, ended };

    void on_open(Flow& flow) override;
    void on_completions(Flow& flow, std::span<const Completion> completions) override;
    void on_closed(Flow& flow) override;
    void on_peer_connected() override;
    void on_immediate(std::uint32_t immediate) override;
    void on_peer_gone(bool was_interrupted) override;
    void complete(Result& result, Detail detail) const override;

    void expect_no_more(const std::string& reason);
    /// Does whatever has become possible.
    void proceed();

    RingSettings settings_;
    /// Null before it is opened, and once it is closed.
    Flow* flow_ = nullptr;
    bool is_opened_ = false;
    bool is_stopped_ = false;
    Inbound inbound_ = Inbound::expected;
    std::uint32_t received_ = 0;
    std::uint32_t posted_ = 0;
};

}  // namespace spindrift::rnic::workload
