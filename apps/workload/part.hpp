// One host's part in a workload, with every file read and every peer's address known.
#pragma once

#include <functional>
#include <memory>

#include "apps/traffic/workload.hpp"
#include "apps/workload/report.hpp"

namespace spindrift::apps::workload {

enum class Op : std::uint8_t { send, write, read };

constexpr std::array<std::string_view, 3> enum_names(Op /*unused*/) {
    return {"send", "write", "read"};
}

static_assert(static_cast<Operation>(Op::read) == Operation::read &&
              static_cast<Operation>(Op::send) == Operation::send);

/// What planners and reports may know of a part, whatever its kind.
struct Profile {
    enum class Timing : std::uint8_t { own, listed, drawn };

    Op op = Op::write;
    bool has_immediate = false;
    /// The QPs that last as long as it does, and the one size of their messages.
    std::uint32_t lasting_qps = 0;
    Bytes message_size;
    /// The most that it can have open.
    std::size_t qps = 1;
    /// Whether it knows from the start how many messages it has.
    bool is_counted = true;
    /// Whether messages follow each other, or arrive at times from a file or from a random process.
    Timing timing = Timing::own;
    Duration warmup;
    /// Set if switches copy its packets.
    std::optional<wire::IpAddress> group;
    /// Its hosts are ranks, which wait for each other.
    bool is_job = false;
    bool has_timeline = false;
};

/// Messages that are ready at one moment.
struct Load {
    wire::IpAddress peer{};
    std::uint64_t size = 0;
    std::uint64_t count = 1;
    /// From the workload's start.
    Duration due;
    /// Whether it has a QP from then on, where that does not follow from its size and count.
    std::optional<bool> holds_qp;
};

using LoadSink = std::function<void(const Load&)>;

/// Where a scenario's run has ended: the part's result, and what it is judged by.
class Judge {
public:
    virtual ~Judge() = default;

    virtual const Result& result() const = 0;
    /// What that receiver recorded of this part. Null if it is an attached device, or has recorded nothing.
    virtual const Arrivals* arrivals_at(const wire::IpAddress& receiver) const = 0;
    /// On the idle fabric. One way, it ends when the last bit is at the peer.
    virtual Duration ideal(const wire::IpAddress& peer, std::uint64_t bytes, bool is_one_way) const = 0;
    /// Adds a result to the report. Its rows go to `peer` in `ideal`, if given, or else each to its own.
    virtual void add(const Result& result, std::optional<std::pair<wire::IpAddress, Duration>> farthest) = 0;
};

/// Holds any settings that have `start`, `profile` and `list_loads`. They may have `peers`, `report` and
/// `split` too.
class Part {
public:
    Part() = default;
    template <typename T>
        requires requires { &T::list_loads; }
    Part(T settings) : self_(std::make_shared<const Model<T>>(std::move(settings))) {}

    struct Any {
        virtual ~Any() = default;

        virtual std::unique_ptr<Workload> start(const Workload::Context& context) const = 0;
        virtual Profile profile() const = 0;
        /// Those that are known before the run.
        virtual void list_loads(const LoadSink& offer) const = 0;
        /// With repeats.
        virtual std::vector<wire::IpAddress> peers() const = 0;
        virtual void report(Judge& judge) const = 0;
        /// Into as many parts as it can, and at most this many, for the lanes of an RNIC.
        virtual std::vector<Part> split(std::size_t most) const = 0;
    };

    const Any* operator->() const { return self_.get(); }

private:
    template <typename T>
    struct Model final : Any {
        explicit Model(T given) : settings(std::move(given)) {}

        std::unique_ptr<Workload> start(const Workload::Context& context) const override {
            return settings.start(context);
        }
        Profile profile() const override { return settings.profile(); }
        void list_loads(const LoadSink& offer) const override { settings.list_loads(offer); }
        std::vector<wire::IpAddress> peers() const override {
            if constexpr (requires { *settings.peers; }) {
                return *settings.peers;
            } else {
                std::vector<wire::IpAddress> all;
                settings.list_loads([&](const Load& offer) { all.push_back(offer.peer); });
                return all;
            }
        }
        void report(Judge& judge) const override {
            if constexpr (requires { &T::report; }) {
                settings.report(judge);
            } else {
                judge.add(judge.result(), std::nullopt);
            }
        }

        std::vector<Part> split(std::size_t most) const override {
            if constexpr (requires { &T::split; }) {
                return settings.split(most);
            } else {
                return {settings};
            }
        }

        T settings;
    };

    std::shared_ptr<const Any> self_;
};

/// A workload's place among those that wait for each other. They are known by their boxes.
struct Order {
    /// The host that counts its parts as they end.
    wire::IpAddress leader{};
    std::uint32_t parts = 0;
    /// With their names.
    std::multimap<std::uint32_t, std::string> before;
    /// Each part of each that waits for it.
    std::vector<std::pair<wire::IpAddress, std::uint32_t>> followers;
};

struct Settings {
    std::string name;
    Part part;
    Duration start;
    /// The name of a `TrafficClass`.
    std::optional<std::string> traffic_class;
    /// One of the RNIC's tenants, and the place of each of the workload's QPs in it.
    std::optional<std::string> tenant;
    std::int32_t weight = 1;
    bool is_latency_sensitive = false;
    /// The name of a `Kind`.
    std::string kind;
    /// In its hosts' mailboxes.
    std::uint32_t box = 0;
    /// Null if it neither waits nor is waited for.
    std::shared_ptr<const Order> order;
};

}  // namespace spindrift::apps::workload
