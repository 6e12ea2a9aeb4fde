// The link between the GPUs of a server. It has a rate and a delay, and no frames: it loses nothing, and
// moves no bytes. A GPU sends one message at a time, and receives one at a time.
#pragma once

#include "apps/topology/nvlink_settings.hpp"
#include "apps/traffic/flow.hpp"
#include "apps/traffic/mailbox.hpp"
#include "common/core/slot_table.hpp"

namespace spindrift::apps::workload {

class NvLink final : public Way {
public:
    /// `server` has the addresses of all its GPUs, and `own` is an index into it.
    NvLink(const NvLinkSettings& settings, std::vector<wire::IpAddress> server, std::uint32_t own,
           Mailbox& mailbox, const Device& clock);

    bool reaches(const wire::IpAddress& host) const { return std::ranges::count(server_, host) > 0; }

    Flow& open(const FlowSettings& settings, FlowOwner& owner, std::size_t index) override;
    void post(Flow& flow, std::uint64_t id, std::uint32_t size,
              std::optional<std::uint32_t> immediate) override;
    std::uint64_t acknowledged_bytes(const Flow& flow) const override { return flow.completed_bytes; }
    void close(Flow& flow) override;
    Duration time_for(std::uint64_t bytes) const override { return settings_.rate.time_for(bytes); }
    bool is_nvlink() const override { return true; }

private:
    enum Kind : std::uint8_t { opened, head_arrives, acknowledged, closed };

    struct Message {
        std::uint32_t flow;
        std::uint32_t generation;
        std::uint64_t id;
        std::uint32_t size;
    };

    Time now() const { return mailbox_.time(clock_.now()); }
    void on_letter(const Letter& letter);
    void receive(const Letter& head);
    void complete(std::uint32_t slot);

    NvLinkSettings settings_;
    std::vector<wire::IpAddress> server_;
    std::uint32_t own_;
    Mailbox& mailbox_;
    const Device& clock_;
    Time sends_until_;
    Time receives_until_;
    SlotTable<Flow> flows_{0, UINT32_MAX};
    SlotTable<Message> messages_{0, UINT32_MAX};
};

}  // namespace spindrift::apps::workload
