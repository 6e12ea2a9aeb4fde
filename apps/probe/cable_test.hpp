// The tests of `spindrift probe`, and the remedy for each that fails.
#pragma once

#include "apps/probe/prober.hpp"
#include "common/driver/driver.hpp"

namespace spindrift::apps {

struct Finding {
    std::string check;
    std::string result;
    /// Empty if it is as it should be.
    std::string remedy;
};

/// The driver runs, with each prober as the node and the outlet of its index.
class CableTest {
public:
    CableTest(Driver& driver, std::array<Prober*, 2> ends, Duration duration)
        : driver_(driver), ends_(ends), duration_(duration) {}

    /// Waits for the link, which may take a while to train.
    Finding link(NodeId end, Time deadline);

    /// From this end to the other. It leaves out the tests that an earlier one has made pointless.
    std::vector<Finding> direction(NodeId from);

private:
    struct Outcome {
        Prober::Tally sender;
        Prober::Tally receiver;
    };

    Outcome exchange(NodeId from, const Prober::Task& task, std::optional<Rate> drain_rate = {});
    bool passes(NodeId from, Prober::Task::Kind kind, std::uint32_t length);
    PortReading read(NodeId end) { return driver_.read_ports(std::array{CableEnd{end, 0}}).front(); }

    /// The largest that passes, or 0.
    std::uint32_t find_mtu(NodeId from, std::uint32_t most);
    Finding pauses(NodeId from);
    Finding rate(NodeId from, const Outcome& outcome, Rate measured);
    Finding overload(NodeId from, const Prober::Task& flood, Rate measured);

    Driver& driver_;
    std::array<Prober*, 2> ends_;
    Duration duration_;
};

}  // namespace spindrift::apps
