// One member of a ring collective. It sends each step to its successor as a WRITE with immediate, and only
// when the step before has arrived from its predecessor.
#pragma once

#include "apps/traffic/server.hpp"
#include "apps/workload/part.hpp"

namespace spindrift::apps::workload {

/// A member of a ring collective. In step `s` it sends chunk `rank - s` of its buffer.
struct RingSettings {
    wire::IpAddress predecessor{};
    wire::IpAddress successor{};
    /// Not 0, the same for all members, and different for each ring that a host is in.
    std::uint32_t channel = 0;
    std::uint32_t members = 0;
    std::uint32_t rank = 0;
    std::uint32_t steps = 0;
    Bytes size;
    bool qp_per_step = false;
    bool verify = true;

    std::unique_ptr<Workload> start(const Workload::Context& context) const;
    Profile profile() const { return {.has_immediate = true}; }
    void list_loads(const LoadSink& offer) const { offer({successor, size.count / members, steps}); }
};

/// The length of one of the `members` chunks of a buffer. They differ by a byte at most.
constexpr std::uint64_t chunk_length(Bytes buffer, std::uint32_t members, std::uint32_t chunk) {
    return buffer.count / members + (chunk < buffer.count % members ? 1 : 0);
}

/// A member that fails disconnects from its successor, which then cannot go on either. So a failure travels
/// round the ring, and ends every member.
class Ring final : public Workload, private FlowOwner, private ChannelOwner {
public:
    Ring(const Context& context, const RingSettings& settings);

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

    void connect();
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
    /// Where the steps of the present QP end, in each direction.
    std::uint32_t outbound_end_ = 0;
    std::uint32_t inbound_end_ = 0;
};

}  // namespace spindrift::apps::workload
