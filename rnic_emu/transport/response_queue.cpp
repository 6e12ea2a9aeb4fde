#include "rnic_emu/transport/response_queue.hpp"

namespace spindrift::rnic {
namespace {

/// Beyond the responder resources. A requester whose repeat finds no room asks once more. Trimming can take
/// a whole window, and each packet of that is asked for alone.
std::uint32_t max_repeated_parts(const QueuePair& qp) {
    return qp.attributes.has_receipts() ? 1024 : 64;
}

Psn end_of(const Response& response) {
    return response.psn + response.packets;
}

/// The requester went back, so it discards what we have not yet sent from there on, and will ask again.
void respond_from(QueuePair& qp, const Response& response) {
    auto& responses = qp.responder.responses;
    while (!responses.empty() && end_of(responses.back()) - response.psn > 0) {
        responses.drop_back();
    }
    if (make_room_for_response(qp)) {
        responses.push_back(response).is_duplicate = true;
    }
}

void drop_first_packets(const QueuePair& qp, Response& response, std::uint32_t packets) {
    const std::uint32_t bytes = packets << qp.attributes.mtu_shift;
    response.psn += packets;
    response.packets -= packets;
    response.address_or_original += bytes;
    response.length -= bytes;
}

/// A selective requester keeps all that comes, so the queue stays, and gains what it lacks, in PSN order.
void respond_with_missing(QueuePair& qp, Response wanted) {
    auto& responses = qp.responder.responses;
    wanted.is_duplicate = true;
    for (std::uint32_t place = 0;
         responses.size() < qp.attributes.responder_resources + max_repeated_parts(qp); ++place) {
        if (place == responses.size() || responses[place].psn - wanted.psn > 0) {
            Response part = wanted;
            if (place < responses.size() && end_of(wanted) - responses[place].psn > 0) {
                part.packets = responses[place].psn - wanted.psn;
                part.length = part.packets << qp.attributes.mtu_shift;
            }
            responses.grow_back();
            for (std::uint32_t index = responses.size() - 1; index > place; --index) {
                responses[index] = responses[index - 1];
            }
            responses[place] = part;
        }
        const std::int32_t covered = end_of(responses[place]) - wanted.psn;
        if (covered >= static_cast<std::int32_t>(wanted.packets)) {
            return;
        }
        drop_first_packets(qp, wanted, std::max(covered, 0));
    }
}

void respond_again(QueuePair& qp, const Response& response) {
    qp.attributes.resends_selectively() ? respond_with_missing(qp, response) : respond_from(qp, response);
}

}  // namespace

Response read_response(const QueuePair& qp, const Arrival& request) {
    const auto& reth = request.frame.extension<wire::Reth>();
    return {.psn = request.psn,
            .packets = qp.packets_for(reth.length.get()),
            .msn = qp.responder.msn,
            .length = reth.length.get(),
            .address_or_original = reth.address.get(),
            .rkey = reth.rkey.get()};
}

/// A requester within its limit sends one more only when it has the oldest answer, so a repeat of that
/// answer is no longer needed.
bool make_room_for_response(QueuePair& qp) {
    auto& responses = qp.responder.responses;
    const std::uint32_t limit = qp.attributes.responder_resources;
    std::uint32_t repeats = 0;
    if (qp.attributes.resends_selectively()) {
        while (repeats < responses.size() && responses[repeats].is_duplicate) {
            ++repeats;
        }
    } else if (responses.size() == limit && limit > 0 && responses.front().is_duplicate) {
        responses.drop_front();
    }
    return responses.size() - repeats < limit;
}

void answer_duplicate(QueuePair& qp, const Arrival& request) {
    ResponderState& state = qp.responder;
    if (request.traits.kind == wire::PacketKind::read_request) {
        const Response read = read_response(qp, request);
        const auto age = static_cast<std::uint32_t>(-(request.psn - state.expected_psn));
        if (read.packets <= age && allows(qp.attributes.access, Access::remote_read)) {
            respond_again(qp, read);
        }
    } else if (request.traits.kind == wire::PacketKind::atomic) {
        for (std::uint32_t i = state.atomics.size(); i-- > 0;) {
            if (state.atomics[i].psn == request.psn) {
                respond_again(qp, state.atomics[i]);
                break;
            }
        }
    } else {
        state.owes_ack = true;
    }
}

}  // namespace spindrift::rnic
