// The `stream` workload: keeps its QPs full of messages to one peer, as perftest's bandwidth tools do.
#pragma once

#include "rnic_emu/workload/settings.hpp"
#include "rnic_emu/workload/workload.hpp"

namespace spindrift::rnic::workload {

class Stream final : public Workload {
public:
    Stream(Client& client, const std::string& name, const StreamSettings& settings, Time start,
           std::uint8_t dscp);

    void advance() override;
    Time next_deadline() const override { return deadline_; }
    void stop() override;
    bool is_finished() const override { return closed_flows_ == flows_.size(); }
    Result result() const override;

private:
    enum class Phase : std::uint8_t { connecting, waiting, sending, draining, closing };

    void on_open(Flow& flow) override;
    void on_completions(Flow& flow, std::span<const Completion> completions) override;
    void on_closed(Flow& flow) override;

    Time now() const { return client_.device().now(); }
    void begin();
    bool post(Flow& flow);
    void end_sending();
    void close();
    std::uint64_t acknowledged_bytes() const;

    Client& client_;
    StreamSettings settings_;
    Time start_;
    Phase phase_ = Phase::connecting;
    Time deadline_ = Time::never();
    /// Null once closed.
    std::vector<Flow*> flows_;
    std::size_t open_flows_ = 0;
    std::size_t closed_flows_ = 0;
    std::uint64_t closed_bytes_ = 0;
    std::uint64_t posted_ = 0;
    std::uint64_t outstanding_ = 0;
    bool lacks_verdict_ = false;
    std::uint64_t corrupt_bytes_ = 0;
    Result result_;
};

}  // namespace spindrift::rnic::workload
