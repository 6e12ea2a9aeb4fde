// All that an entropy scheme includes.
#pragma once

#include "common/scheme/plugin.hpp"
#include "rnic_emu/entropy/scheme.hpp"

namespace spindrift::rnic::entropy {

template <Scheme T>
class Adapter final : public AnySource {
public:
    Adapter(const scheme::Settings& settings, const Setup& setup)
        : scheme_(scheme::construct<T>(settings, setup)) {}

    void start(std::uint32_t slot) override {
        states_.resize(std::max<std::size_t>(states_.size(), slot + 1));
        states_[slot] = {};
    }

    Value next(std::uint32_t slot) override { return scheme_.next(states_[slot]); }

    void on_receipt(std::uint32_t slot, Time now, Value value, bool is_congested) override {
        if constexpr (requires { &T::on_receipt; }) {
            scheme_.on_receipt(states_[slot], now, value, is_congested);
        }
    }

    void on_timeout(std::uint32_t slot, Time now) override {
        if constexpr (requires { &T::on_timeout; }) {
            scheme_.on_timeout(states_[slot], now);
        }
    }

    Counts counts() const override { return scheme::counts_in(scheme_); }

private:
    T scheme_;
    std::vector<typename T::State> states_;
};

template <typename T>
Kind kind_of() {
    Kind kind{scheme::entry_of<T>()};
    if constexpr (Scheme<T>) {
        kind.make = [](const scheme::Settings& settings, const Setup& setup) -> std::unique_ptr<AnySource> {
            return std::make_unique<Adapter<T>>(settings, setup);
        };
    }
    return kind;
}

}  // namespace spindrift::rnic::entropy

namespace spindrift::scheme {

template <rnic::entropy::Scheme T>
void enlist() {
    rnic::entropy::kinds().add(rnic::entropy::kind_of<T>());
}

}  // namespace spindrift::scheme
