// Two nodes on a link.
#pragma once

#include "common/core/heap_pool.hpp"
#include "tests/rnic_emu/support/link.hpp"
#include "tests/rnic_emu/support/node.hpp"

namespace spindrift::test {

struct Pair {
    explicit Pair(const NodeOptions& options = {}, std::uint64_t seed = 1,
                  const std::optional<NodeOptions>& options_of_b = {})
        : a(0, pool, options),
          b(1, pool, options_of_b.value_or(options)),
          link(a.device, b.device, pool, seed) {}

    /// `connection` is as `a` sees it.
    void connect(Connection connection = {}) {
        a.connect(a.qpn, b.qpn, connection);
        std::swap(connection.send_psn, connection.receive_psn);
        b.connect(b.qpn, a.qpn, connection);
    }

    /// Long enough for every retry of a node's default timeout.
    void settle() { link.run_for(milliseconds(10)); }

    HeapPool pool;
    Node a;
    Node b;
    Link link;
};

}  // namespace spindrift::test
