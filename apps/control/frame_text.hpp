// A frame's headers in a line.
#pragma once

#include <string>

#include "common/core/packet.hpp"

namespace spindrift::apps {

std::string frame_text(Packet packet);

}  // namespace spindrift::apps
