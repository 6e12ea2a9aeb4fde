#include "common/core/engine.hpp"

#include "common/core/hot_lines.hpp"

namespace spindrift {

void Engine::list_hot(HotLines& hot) const {
    hot.add(*this, *woken_.data());
    hot.add_elements(is_woken_);
}

}  // namespace spindrift
