// Address handles, which only the library keeps: each datagram carries its path to the RNIC.
#include <cstring>

#include "common/wire/ip.hpp"
#include "rnic_emu/verbs/library/objects.hpp"

namespace spindrift::rnic::verbs {

int read_path(Context& context, const ibv_ah_attr& attributes, PathFields& path) {
    const ibv_global_route& route = attributes.grh;
    if (attributes.is_global == 0) {
        return refuse(EINVAL,
                      "an address has is_global 0, and RoCE needs a GID: give the program a GID index, as "
                      "with -g 0 or -x 0");
    }
    if (attributes.port_num != only_port || route.sgid_index >= context.description.gid_count) {
        return refuse(EINVAL,
                      "an address has port_num %u and sgid_index %u; the device has port 1, with the GID "
                      "indices 0 to %u",
                      attributes.port_num, route.sgid_index, context.description.gid_count - 1);
    }
    path = {address_of(route.dgid), context.description.gids[route.sgid_index].address, route.flow_label,
            route.traffic_class, route.hop_limit};
    if (context.description.is_in_scenario != 0 && !path.destination.is_v4() &&
        !path.destination.is_multicast() && !gid_index_of(context, path.destination)) {
        complain("the peer's GID is IPv6, and a scenario's fabric carries only IPv4: use GID index 0 or 1");
        return ENETUNREACH;
    }
    return 0;
}

int explain_route(int error, const PathFields& path) {
    return error == ENETUNREACH
               ? refuse(error,
                        "there is no route from %s to %s: the GIDs must be of one IP version, and the peer "
                        "in the port's subnet or behind its gateway",
                        path.source.is_unspecified() ? "this port" : to_string(path.source).c_str(),
                        to_string(path.destination).c_str())
               : error;
}

std::optional<std::uint8_t> gid_index_of(const Context& context, const wire::IpAddress& address) {
    const auto gids = std::span{context.description.gids}.first(context.description.gid_count);
    const auto found = std::ranges::find(gids, address, &wire::IpPrefix::address);
    return found != gids.end() ? std::optional{static_cast<std::uint8_t>(found - gids.begin())}
                               : std::nullopt;
}

extern "C" {

ibv_ah* ibv_create_ah(ibv_pd* pd, ibv_ah_attr* attr) {
    Context& context = Context::of(pd->context);
    PathFields path{};
    int error = read_path(context, *attr, path);
    error = error != 0 ? error : explain_route(context.ask(FindSource{path}).error, path);
    if (error != 0) {
        return fail_null(error);
    }
    ++static_cast<Pd*>(pd)->address_handles;
    return new Ah{{pd->context, pd}, path};
}

int ibv_destroy_ah(ibv_ah* ah) {
    --static_cast<Pd*>(ah->pd)->address_handles;
    delete static_cast<Ah*>(ah);
    return 0;
}

int ibv_init_ah_from_wc(ibv_context* context, std::uint8_t port_num, ibv_wc* wc, ibv_grh* grh,
                        ibv_ah_attr* ah_attr) {
    if ((wc->wc_flags & IBV_WC_GRH) == 0 || port_num != only_port) {
        return fail_negative(EINVAL);
    }
    const auto v4 =
        wire::load<wire::Ipv4Header>(reinterpret_cast<const std::byte*>(grh + 1) - sizeof(wire::Ipv4Header));
    const auto v6 = wire::load<wire::Ipv6Header>(grh);
    // The first half of an IPv4 packet's header area holds anything, so it cannot decide.
    const auto v4_index = gid_index_of(Context::of(context), wire::IpAddress::from_v4(v4.destination));
    const bool is_v4 = v4_index && v4.version_and_length == wire::Ipv4Header::without_options &&
                       wire::fold_sum(v4.sum()) == 0xffff;
    const auto index = is_v4 ? v4_index : gid_index_of(Context::of(context), v6.destination);
    if (!index) {
        return fail_negative(EINVAL);
    }
    *ah_attr = {.grh = {.dgid = gid_of(is_v4 ? wire::IpAddress::from_v4(v4.source) : v6.source),
                        .sgid_index = *index,
                        .hop_limit = 255,
                        .traffic_class = is_v4 ? v4.tos : v6.traffic_class()},
                .is_global = 1,
                .port_num = port_num};
    return 0;
}

ibv_ah* ibv_create_ah_from_wc(ibv_pd* pd, ibv_wc* wc, ibv_grh* grh, std::uint8_t port_num) {
    ibv_ah_attr attributes{};
    return ibv_init_ah_from_wc(pd->context, port_num, wc, grh, &attributes) == 0
               ? ibv_create_ah(pd, &attributes)
               : nullptr;
}

}  // extern "C"
}  // namespace spindrift::rnic::verbs
