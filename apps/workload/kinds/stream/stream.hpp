// The `stream` workload: keeps its QPs full of messages to one peer, as perftest's bandwidth tools do.
#pragma once

#include "apps/workload/kinds/stream/kind.hpp"

namespace spindrift::apps::workload {

class Stream final : public Workload, private FlowOwner {
public:
    Stream(const Context& context, const StreamSettings& settings);

    void advance() override;
    void stop() override;
    Progress progress() const override;
    std::vector<std::uint64_t> progress_by_qp() const override;

private:
    enum class Phase : std::uint8_t { connecting, waiting, sending, draining, closing };

    void on_open(Flow& flow) override;
    void on_completions(Flow& flow, std::span<const Completion> completions) override;
    void on_closed(Flow& flow) override;
    void complete(Result& result, Detail detail) const override;

    void begin();
    bool post(Flow& flow, std::uint32_t most);
    void end_sending();
    void close();
    bool is_recording() const { return records_.size() < max_stream_records; }
    void record(const Flow& flow, std::span<const Completion> completions);
    MessageRecord message_posted_at(Time posted) const;

    StreamSettings settings_;
    Phase phase_ = Phase::connecting;
    /// Null once closed.
    std::vector<Flow*> flows_;
    /// For each flow, when its outstanding messages were posted. Kept only while `is_recording`.
    std::vector<RingQueue<Time>> post_times_;
    /// For each flow that has closed, what it completed.
    std::vector<std::uint64_t> final_bytes_;
    std::size_t open_flows_ = 0;
    std::size_t closed_flows_ = 0;
    std::uint64_t posted_ = 0;
    std::uint64_t outstanding_ = 0;
};

}  // namespace spindrift::apps::workload
