// The tables of all schemes, each under its own type, so that adding a scheme changes no other file.
#pragma once

#include <any>
#include <list>

namespace spindrift::scheme {

class Settings {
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
        for (const std::any& each : all_) {
            if (const T* found = std::any_cast<T>(&each)) {
                return *found;
            }
        }
        return {};
    }

private:
    std::list<std::any> all_;
};

}  // namespace spindrift::scheme
