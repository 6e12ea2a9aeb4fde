// Socket addresses, name resolution, and the endpoints that are made from its results.
#include <cstring>

#include <netdb.h>

#include "rnic_emu/verbs/library/cm.hpp"

namespace spindrift::rnic::verbs {
namespace {

/// Programs make and free these lists themselves too, with the C library's allocator.
void copy_address(const sockaddr* given, socklen_t length, sockaddr*& copy, socklen_t& copied_length) {
    if (copy == nullptr && given != nullptr && length > 0) {
        copy =
            static_cast<sockaddr*>(std::calloc(1, std::max<std::size_t>(length, sizeof(sockaddr_storage))));
        copied_length = copy != nullptr ? length : 0;
        std::copy_n(reinterpret_cast<const std::byte*>(given), copied_length,
                    reinterpret_cast<std::byte*>(copy));
    }
}

/// A result of getaddrinfo.
int look_up(const char* node, const char* service, const rdma_addrinfo& hints, rdma_addrinfo& result) {
    const bool is_passive = (hints.ai_flags & RAI_PASSIVE) != 0;
    const addrinfo wanted{.ai_flags = (is_passive ? AI_PASSIVE : 0) |
                                      ((hints.ai_flags & RAI_NUMERICHOST) != 0 ? AI_NUMERICHOST : 0),
                          .ai_family = hints.ai_family,
                          .ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    if (const int error = getaddrinfo(node, service, &wanted, &found)) {
        return error;
    }
    result.ai_family = found->ai_family;
    copy_address(found->ai_addr, found->ai_addrlen, is_passive ? result.ai_src_addr : result.ai_dst_addr,
                 is_passive ? result.ai_src_len : result.ai_dst_len);
    freeaddrinfo(found);
    return 0;
}

int prepare_endpoint(CmId& id, const rdma_addrinfo& wanted, ibv_pd* pd, ibv_qp_init_attr* init) {
    constexpr int patience_ms = 2000;
    if (init != nullptr) {
        init->qp_type = static_cast<ibv_qp_type>(wanted.ai_qp_type);
    }
    if ((wanted.ai_flags & RAI_PASSIVE) != 0) {
        id.qp_template = init != nullptr ? std::optional{*init} : std::nullopt;
        id.pd = pd;
        return rdma_bind_addr(&id, wanted.ai_src_addr);
    }
    if (rdma_resolve_addr(&id, wanted.ai_src_addr, wanted.ai_dst_addr, patience_ms) != 0 ||
        rdma_resolve_route(&id, patience_ms) != 0) {
        return -1;
    }
    return init != nullptr ? rdma_create_qp(&id, pd, init) : 0;
}

}  // namespace

std::optional<SocketAddress> SocketAddress::read(const sockaddr* given) {
    if (given != nullptr && given->sa_family == AF_INET) {
        const auto& v4 = *reinterpret_cast<const sockaddr_in*>(given);
        return SocketAddress{wire::IpAddress::from_v4(wire::load<wire::Be32>(&v4.sin_addr)),
                             be16toh(v4.sin_port)};
    }
    if (given != nullptr && given->sa_family == AF_INET6) {
        const auto& v6 = *reinterpret_cast<const sockaddr_in6*>(given);
        return SocketAddress{wire::load<wire::IpAddress>(&v6.sin6_addr), be16toh(v6.sin6_port)};
    }
    return std::nullopt;
}

void SocketAddress::write(sockaddr_storage& storage) const {
    storage = {};
    if (address.is_v4()) {
        reinterpret_cast<sockaddr_in&>(storage) = {AF_INET, htobe16(port), {address.v4().raw()}};
    } else {
        reinterpret_cast<sockaddr_in6&>(storage) = {AF_INET6, htobe16(port), 0,
                                                    std::bit_cast<in6_addr>(address)};
    }
}

bool SocketAddress::is_loopback() const {
    return address.is_v4() ? address.octets[12] == IN_LOOPBACKNET
                           : address == std::bit_cast<wire::IpAddress>(in6addr_loopback);
}

extern "C" {

int rdma_getaddrinfo(const char* node, const char* service, const rdma_addrinfo* hints, rdma_addrinfo** res) {
    if (node == nullptr && service == nullptr && hints == nullptr) {
        return fail_negative(EINVAL);
    }
    const rdma_addrinfo given = hints != nullptr ? *hints : rdma_addrinfo{};
    auto* result = static_cast<rdma_addrinfo*>(std::calloc(1, sizeof(rdma_addrinfo)));
    if (result == nullptr) {
        return fail_negative(ENOMEM);
    }
    const bool is_datagram = given.ai_qp_type == IBV_QPT_UD || given.ai_port_space == RDMA_PS_UDP;
    *result = {given.ai_flags, given.ai_family, given.ai_qp_type, given.ai_port_space};
    if (result->ai_qp_type == 0) {
        result->ai_qp_type = is_datagram ? IBV_QPT_UD : IBV_QPT_RC;
    }
    if (result->ai_port_space == 0) {
        result->ai_port_space = is_datagram ? RDMA_PS_UDP : RDMA_PS_TCP;
    }
    if (const int error =
            node != nullptr || service != nullptr ? look_up(node, service, given, *result) : 0) {
        std::free(result);
        return error;
    }
    copy_address(given.ai_src_addr, given.ai_src_len, result->ai_src_addr, result->ai_src_len);
    copy_address(given.ai_dst_addr, given.ai_dst_len, result->ai_dst_addr, result->ai_dst_len);
    *res = result;
    return 0;
}

void rdma_freeaddrinfo(rdma_addrinfo* res) {
    while (res != nullptr) {
        for (void* part :
             std::initializer_list<void*>{res->ai_src_addr, res->ai_dst_addr, res->ai_src_canonname,
                                          res->ai_dst_canonname, res->ai_route, res->ai_connect}) {
            std::free(part);
        }
        std::free(std::exchange(res, res->ai_next));
    }
}

int rdma_create_ep(rdma_cm_id** id, rdma_addrinfo* res, ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
    rdma_cm_id* made = nullptr;
    if (rdma_create_id(nullptr, &made, nullptr, static_cast<rdma_port_space>(res->ai_port_space)) != 0) {
        return -1;
    }
    if (prepare_endpoint(CmId::of(made), *res, pd, qp_init_attr) != 0) {
        const int error = errno;
        rdma_destroy_ep(made);
        return fail_negative(error);
    }
    *id = made;
    return 0;
}

void rdma_destroy_ep(rdma_cm_id* id) {
    rdma_destroy_qp(id);
    if (id->srq != nullptr) {
        ibv_destroy_srq(id->srq);
    }
    rdma_destroy_id(id);
}

}  // extern "C"
}  // namespace spindrift::rnic::verbs
