// Traffic that drives the RNIC through its public API.
#pragma once

#include "apps/traffic/results.hpp"
#include "apps/traffic/ways.hpp"
#include "common/net/multicast_group.hpp"

namespace spindrift::apps::workload {

class Admission;

/// What a host knows of its workloads without asking each.
struct Agenda {
    TimerQueue deadlines;
    std::size_t unfinished = 0;
    /// Since the host last looked.
    std::vector<TimerQueue::Id> ended;
};

/// The passive side of a kind whose peers need more than the `Server`. Every host has one of each.
class Service {
public:
    struct Setup {
        Device& device;
        Buffers& buffers;
        Admission& admission;
        ServedResult& result;
        /// The host's entries in declared groups.
        std::span<const GroupMember> memberships;
        bool records_arrivals;
    };

    struct Outlook {
        Time deadline;
        bool is_idle;
    };

    virtual ~Service() = default;

    /// Handles what has happened. Cheap if nothing has.
    virtual void poll() = 0;
    virtual Outlook outlook() const = 0;
    /// Refuses new peers, and quits those it has.
    virtual void stop() = 0;
    /// Adds what takes time to copy.
    virtual void add_records(ServedResult& result) const = 0;
};

class Launcher;

class Workload {
public:
    struct Context {
        Device& device;
        Ways& ways;
        Mailbox& mailbox;
        std::span<const std::unique_ptr<Service>> services;
        Agenda& agenda;
        TimerQueue::Id id;
        std::string name;
        Time start;
        std::uint8_t dscp;
        Share share;
        /// Its own in the mailbox of each of its hosts.
        std::uint32_t box;
        /// Null unless its scenario has programs.
        Launcher* launcher = nullptr;
        /// A job then fills in `RankRecord::journal`.
        bool keeps_journal = false;

        template <std::derived_from<Service> T>
        T& service() const {
            return static_cast<T&>(**std::ranges::find_if(services, [](const auto& each) {
                const Service& one = *each;
                return typeid(one) == typeid(T);
            }));
        }
    };

    virtual ~Workload() = default;

    /// Called when its deadline has come. The time is the device's.
    virtual void advance() = 0;

    /// Ends early: what has completed is verified, and the rest is given up.
    virtual void stop() = 0;
    /// The same, but as a failure.
    void give_up();

    /// All its flows are closed, and the result is final.
    bool is_finished() const { return is_finished_; }
    Result result(Detail detail) const;
    virtual Progress progress() const = 0;
    /// The bytes acknowledged on each QP, if its QPs last as long as it does.
    virtual std::vector<std::uint64_t> progress_by_qp() const { return {}; }

    /// For the QPs that it has yet to connect.
    Share& share() { return share_; }

protected:
    Workload(const Context& context, bool verify);

    /// Completes a copy of `totals_` and, if they are wanted, of `records_`.
    virtual void complete(Result& result, Detail detail) const = 0;

    Time now() const { return mailbox_.time(device_.now()); }
    void set_deadline(Time deadline) { agenda_.deadlines.set(id_, deadline); }
    void finish();
    bool has_given_up() const { return has_given_up_; }

    /// How long before its first message a QP begins to connect.
    Duration lead_time() const;
    /// The start, unless that leaves no time to connect. Every host arrives at the same.
    Time earliest_post() const;
    /// When to connect for a message that is due then.
    Time lead(Time post) const;

    bool verifies() const { return verify_; }
    std::uint8_t traffic_class() const { return wire::traffic_class(dscp_, wire::Ecn::ect0); }
    /// Among its host's workloads.
    std::uint32_t index() const { return id_; }

    Flow& open(FlowSettings settings, FlowOwner& owner, std::size_t index);
    void count_completed(std::uint64_t bytes, std::uint64_t messages = 1);
    /// A receiver has said how many bytes were wrong, or has failed to.
    void count_verdict(std::optional<std::uint64_t> corrupt_bytes);
    /// Takes a closed flow's verdict and its error.
    void count_closed(const Flow& flow);
    /// Of the closed flows.
    std::uint64_t closed_bytes() const { return closed_bytes_; }

    Device& device_;
    Mailbox& mailbox_;
    Time start_;
    Result totals_;
    std::vector<MessageRecord> records_;

private:
    Ways& ways_;
    Agenda& agenda_;
    TimerQueue::Id id_;
    std::uint8_t dscp_;
    Share share_;
    bool verify_;
    bool lacks_verdict_ = false;
    bool has_given_up_ = false;
    bool is_finished_ = false;
    std::uint64_t closed_bytes_ = 0;
    std::uint64_t corrupt_bytes_ = 0;
};

inline void Workload::count_completed(std::uint64_t bytes, std::uint64_t messages) {
    totals_.completed += messages;
    totals_.bytes += messages * bytes;
    totals_.last_completion = std::max(totals_.last_completion, now());
}

/// A verdict is on a whole QP, so it falls on every message that may have been on it.
void mark_corrupt(std::span<MessageRecord> records);

}  // namespace spindrift::apps::workload
