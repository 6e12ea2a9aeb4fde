// `spindrift ctl trace`: records what a live node does with the next few packets that match.
#pragma once

#include <memory>

#include "apps/control/plant.hpp"
#include "apps/control/view.hpp"

namespace spindrift::apps {

class PacketTracer {
public:
    struct Request {
        std::size_t count = 0;
        Duration wait;
        /// An index into the node's ports.
        std::optional<std::size_t> port;
        std::optional<std::uint32_t> qpn;
        /// As for tcpdump.
        std::string filter;
    };

    /// Begins at once. The driver and the node outlive it. Throws `config::Error` for a bad filter.
    PacketTracer(Driver& driver, const LiveNode& node, Request request);
    PacketTracer(const PacketTracer&) = delete;
    PacketTracer& operator=(const PacketTracer&) = delete;
    ~PacketTracer();

    /// Takes itself out of the engines once it has all, or its time is up. Says whether it has.
    bool try_to_end();
    /// Its client is still there. Otherwise it ends after a second.
    void keep_alive() { asked_at_ = driver_.now(); }
    /// A row for each stage of each packet.
    View view() const;

private:
    struct Record;
    class Tap;

    void attach(bool is_on);

    Driver& driver_;
    const LiveNode& node_;
    Time deadline_;
    Time asked_at_ = driver_.now();
    std::unique_ptr<Record> record_;
    /// One for each of the node's shards or hosts, while it runs.
    std::vector<std::unique_ptr<Tap>> taps_;
};

}  // namespace spindrift::apps
