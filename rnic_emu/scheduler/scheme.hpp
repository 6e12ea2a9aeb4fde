// What a scheduler has to be. `schemes.hpp` lists them.
#pragma once

#include <array>
#include <tuple>
#include <variant>

#include "common/core/pause.hpp"
#include "common/wire/transport.hpp"
#include "rnic_emu/scheduler/tenants.hpp"

namespace spindrift::config {
class Section;
}

namespace spindrift::rnic {
struct QueuePair;
}

namespace spindrift::rnic::scheduler {

/// A packet costs its payload, but no less than this, or empty messages would be free.
inline constexpr std::uint32_t min_packet_cost = 64;

struct Turn {
    wire::Qpn qpn;
    /// The QP sends one packet, and goes on while it has spent less than this.
    std::uint32_t bytes;
};

/// It orders the QPs that have data to send, in each priority by itself. Its `Settings`, unless empty, are
/// `[rnic.NAME]`.
template <typename T>
concept Scheme =
    std::constructible_from<T, const typename T::Settings&, const Tenants&, Duration> &&
    requires(T scheme, Time now, Priority priority, const QueuePair& qp, std::uint32_t cost, bool is_ready) {
        { T::Settings::name } -> std::convertible_to<std::string_view>;
        scheme.add(now, qp);  // It has become ready.
        { scheme.has_ready(priority) } -> std::same_as<bool>;
        { scheme.next(priority) } -> std::same_as<Turn>;
        scheme.served(now, qp, cost, is_ready);  // The QP from `next` has sent.
        scheme.skip(priority);                   // It could not, and is no longer ready.
        scheme.charge(now, qp, cost);            // A QP has sent out of turn.
        // The QP ends or changes its share. True if it must be added again to go on.
        { scheme.forget(qp) } -> std::same_as<bool>;
        // QPs that it holds back may go at `next_due`. `release` says in which priorities.
        { scheme.next_due() } -> std::same_as<Time>;
        { scheme.release(now) } -> std::same_as<PrioritySet>;
        scheme.reread_tenants(now);
    };

template <Scheme... All>
struct SchemeList {
    static constexpr std::array<std::string_view, sizeof...(All)> names{All::Settings::name...};

    using Settings = std::tuple<typename All::Settings...>;
    using Any = std::variant<All...>;

    /// `name` is one of `names`. `slack` is as for a `Shaper`.
    static Any make(std::string_view name, const Settings& settings, const Tenants& tenants, Duration slack) {
        std::optional<Any> made;
        ((All::Settings::name == name
              ? void(made.emplace(All{std::get<typename All::Settings>(settings), tenants, slack}))
              : void()),
         ...);
        return std::move(made.value());
    }
};

}  // namespace spindrift::rnic::scheduler
