// The `[switch.SCHEME]` tables, each under its own type, so that adding a scheme changes no other file.
#pragma once

#include <any>
#include <deque>

namespace spindrift::switching {

class SchemeSettings {
public:
    template <typename T>
    T& of() {
        for (std::any& each : all_) {
            if (T* found = std::any_cast<T>(&each)) {
                return *found;
            }
        }
        return all_.emplace_back().emplace<T>();
    }

    /// The defaults, unless `of` has been asked for them.
    template <typename T>
    T get() const {
        return SchemeSettings{*this}.of<T>();
    }

private:
    std::deque<std::any> all_;
};

}  // namespace spindrift::switching
