// All of a host's receivers: makes one for each root's invitation, and takes subscribers to their relay.
#pragma once

#include <list>

#include "apps/workload/kinds/broadcast/receiver.hpp"

namespace spindrift::apps::workload::broadcast {

class Receivers {
public:
    /// They add to `result`.
    Receivers(Hub& hub, Admission& admission, ServedResult& result, bool records_arrivals);

    /// Refuses new broadcasts, and quits those it has.
    void stop();
    bool is_idle() const { return running_.empty(); }
    std::vector<Arrivals> arrivals() const;

private:
    /// It is one of the run's results, and so outlasts its broadcast unless nothing arrived.
    struct Record : Arrivals {
        Admission::Lease lease;
    };

    /// False if the request still wants an answer.
    bool answer(const CmEvent& request);
    bool start(const CmEvent& request, const Invitation& invitation);

    Hub& hub_;
    Admission& admission_;
    ServedResult& result_;
    bool records_arrivals_;
    bool is_stopping_ = false;
    /// By their patterns' seeds.
    std::map<std::uint64_t, std::unique_ptr<Receiver>> running_;
    std::unique_ptr<Receiver> ended_;
    std::list<Record> records_;
};

}  // namespace spindrift::apps::workload::broadcast
