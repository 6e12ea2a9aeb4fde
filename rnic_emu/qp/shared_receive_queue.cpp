#include "rnic_emu/qp/shared_receive_queue.hpp"

namespace spindrift::rnic {

bool draw_receive(QueuePair& qp) {
    SharedReceiveQueue* shared = qp.shared_receives;
    if (shared == nullptr || shared->receives.empty()) {
        return false;
    }
    const ReceiveEntry& entry = shared->receives.front();
    std::array<Sge, limits::sges> sges;
    std::size_t count = 0;
    shared->receives.for_each_piece(entry, 0, entry.length,
                                    [&](Key key, std::uint64_t address, std::uint32_t length) {
                                        sges[count++] = {address, length, key};
                                        return true;
                                    });
    push_receive(qp.receive_queue, {entry.id, std::span{sges}.first(count)});
    shared->receives.drop_front();
    if (shared->receives.size() < shared->limit) {
        shared->limit = 0;
        if (shared->events != nullptr) {
            shared->events->push_back({AsyncEvent::Kind::srq_limit_reached, shared->context});
        }
    }
    return true;
}

}  // namespace spindrift::rnic
