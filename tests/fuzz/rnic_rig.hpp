// What the targets with RNICs share: their settings, and a link that the fuzzer has a hand in.
#pragma once

#include "tests/fuzz/forge.hpp"
#include "tests/rnic_emu/support/link.hpp"
#include "tests/rnic_emu/support/node.hpp"

namespace spindrift::fuzz {

/// Any recovery scheme, scheduler and congestion control, with pools that are small enough to run out.
rnic::Settings draw_rnic_settings(Input& input);

/// Of a frame from one `test::Node` to another.
Headers headers_between(int from, int to, bool ipv6 = false);

/// Runs the link for a while, or for a bounded number of events.
void run_briefly(test::Link& link, Duration span, int most_events = 60);

}  // namespace spindrift::fuzz
