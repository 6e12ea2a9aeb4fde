#include "apps/traffic/nvlink.hpp"

namespace spindrift::apps::workload {

NvLink::NvLink(const NvLinkSettings& settings, std::vector<wire::IpAddress> server, std::uint32_t own,
               Mailbox& mailbox, const Device& clock)
    : settings_(settings), server_(std::move(server)), own_(own), mailbox_(mailbox), clock_(clock) {
    mailbox_.read(Mailbox::nvlink_box, [this](const Letter& letter) { on_letter(letter); });
}

Flow& NvLink::open(const FlowSettings& settings, FlowOwner& owner, std::size_t index) {
    const std::uint32_t slot = *flows_.insert();
    mailbox_.take({now(), Mailbox::nvlink_box, opened, own_, slot});
    return *flows_.find(slot) = {
               .settings = settings, .way = this, .owner = &owner, .index = index, .slot = slot};
}

void NvLink::post(Flow& flow, std::uint64_t id, std::uint32_t size, std::optional<std::uint32_t> immediate) {
    const std::uint32_t slot = *messages_.insert();
    *messages_.find(slot) = {flow.slot, flows_.generation(flow.slot), id, size};
    flow.posted_bytes += size;
    ++flow.outstanding;
    const Time begins = std::max(now(), sends_until_);
    sends_until_ = begins + time_for(size);
    mailbox_.send(
        flow.settings.to,
        {begins + settings_.delay, Mailbox::nvlink_box, head_arrives, flow.settings.sender,
         immediate.value_or(0), std::uint64_t{slot} << 32 | size, own_, immediate ? flow.settings.box : 0});
}

void NvLink::close(Flow& flow) {
    if (std::exchange(flow.state, Flow::State::closing) != Flow::State::closing) {
        mailbox_.take({now(), Mailbox::nvlink_box, closed, own_, flow.slot});
    }
}

void NvLink::on_letter(const Letter& letter) {
    if (letter.kind == head_arrives) {
        receive(letter);
    } else if (letter.kind == acknowledged) {
        complete(letter.tag);
    } else if (Flow* flow = flows_.find(letter.tag); flow != nullptr && letter.kind == closed) {
        flow->has_verdict = true;
        flow->owner->on_closed(*flow);
        flows_.erase(letter.tag);
    } else if (flow != nullptr && flow->state == Flow::State::waiting) {
        flow->state = Flow::State::open;
        flow->owner->on_open(*flow);
    }
}

void NvLink::receive(const Letter& head) {
    receives_until_ = std::max(head.at, receives_until_) + time_for(head.value & UINT32_MAX);
    if (head.further_box != 0) {
        mailbox_.take({receives_until_, head.further_box, arrival, head.sender, head.tag});
    }
    mailbox_.send(server_[head.return_address],
                  {receives_until_ + settings_.delay, Mailbox::nvlink_box, acknowledged, own_,
                   static_cast<std::uint32_t>(head.value >> 32)});
}

void NvLink::complete(std::uint32_t slot) {
    const Message message = *messages_.find(slot);
    messages_.erase(slot);
    Flow* const flow = flows_.find(message.flow);
    if (flow != nullptr && flows_.generation(message.flow) == message.generation) {
        --flow->outstanding;
        flow->completed_bytes += message.size;
        const Completion completion{.id = message.id, .length = message.size, .status = Status::success};
        flow->owner->on_completions(*flow, {&completion, 1});
    }
}

}  // namespace spindrift::apps::workload
