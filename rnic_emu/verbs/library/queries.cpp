// What the device and its port say of themselves.
#include <cstdio>
#include <cstring>

#include <net/if.h>

#include "rnic_emu/verbs/library/objects.hpp"

#undef ibv_query_port

namespace spindrift::rnic::verbs {
namespace {

constexpr __be16 default_partition = 0xffff;

/// A caller that was built with other headers has a shorter or a longer struct.
template <typename Attributes>
void hand_over(const Attributes& ours, void* theirs, std::size_t length) {
    std::memset(theirs, 0, length);
    std::memcpy(theirs, &ours, std::min(length, sizeof ours));
}

/// The fastest of InfiniBand's widths and lane speeds that the port's rate reaches.
void describe_speed(std::uint64_t bits_per_second, ibv_port_attr& port) {
    struct Speed {
        std::uint64_t gbps;
        std::uint8_t width;
        std::uint8_t lane;
    };
    constexpr std::array<Speed, 9> speeds{{{0, 1, 1},
                                           {5, 1, 2},
                                           {10, 1, 8},
                                           {25, 1, 32},
                                           {40, 2, 8},
                                           {50, 1, 64},
                                           {100, 2, 32},
                                           {200, 2, 64},
                                           {400, 2, 128}}};
    for (const Speed& speed : speeds) {
        if (bits_per_second >= speed.gbps * 1'000'000'000) {
            port.active_width = speed.width;
            port.active_speed = speed.lane;
        }
    }
}

int query_port(ibv_context* context, std::uint8_t port_num, ibv_port_attr* attributes, std::size_t length) {
    const auto [error, device] = Context::of(context).ask(Describe{});
    if (error != 0 || port_num != only_port) {
        return fail_errno(
            error != 0 ? error
                       : refuse(EINVAL, "ibv_query_port: port_num is %u, and the only port is 1", port_num));
    }
    constexpr std::uint8_t disabled = 3;
    constexpr std::uint8_t link_up = 5;
    ibv_port_attr port{.state = device.is_up != 0 ? IBV_PORT_ACTIVE : IBV_PORT_DOWN,
                       .max_mtu = mtu_code(device.max_path_mtu),
                       .active_mtu = mtu_code(device.path_mtu),
                       .gid_tbl_len = static_cast<int>(device.gid_count),
                       .port_cap_flags = IBV_PORT_CM_SUP | IBV_PORT_IP_BASED_GIDS,
                       .max_msg_sz = max_message_length,
                       .pkey_tbl_len = 1,
                       .max_vl_num = 1,
                       .phys_state = device.is_up != 0 ? link_up : disabled,
                       .link_layer = IBV_LINK_LAYER_ETHERNET,
                       .flags = IBV_QPF_GRH_REQUIRED};
    describe_speed(device.bits_per_second, port);
    hand_over(port, attributes, length);
    return 0;
}

int query_device_ex(ibv_context* context, const ibv_query_device_ex_input* /*input*/,
                    ibv_device_attr_ex* attributes, std::size_t length) {
    constexpr std::uint64_t nanosecond_clock_khz = 1'000'000;
    ibv_device_attr_ex device{.completion_timestamp_mask = INT64_MAX,
                              .hca_core_clock = nanosecond_clock_khz,
                              .phys_port_cnt_ex = 1};
    ibv_query_device(context, &device.orig_attr);
    device.device_cap_flags_ex = device.orig_attr.device_cap_flags;
    hand_over(device, attributes, length);
    return 0;
}

int query_clock(ibv_context* context, ibv_values_ex* values) {
    constexpr std::int64_t second = 1'000'000'000;
    const auto [error, device] = Context::of(context).ask(Describe{});
    values->comp_mask &= IBV_VALUES_MASK_RAW_CLOCK;
    values->raw_clock = {device.now_ns / second, device.now_ns % second};
    return fail_errno(error);
}

int find_gid(ibv_context* context, std::uint32_t port, std::uint32_t index, ibv_gid_entry& entry) {
    const Description& device = Context::of(context).description;
    if (port != only_port || index >= device.gid_count) {
        return fail_errno(
            refuse(EINVAL, "there is no GID %u on port %u; the device has port 1, with the indices 0 to %u",
                   index, port, device.gid_count - 1));
    }
    entry = {gid_of(device.gids[index].address), index, port, IBV_GID_TYPE_ROCE_V2,
             if_nametoindex(device.interface.data())};
    return 0;
}

}  // namespace

void install_queries(Context& context) {
    context.query_port = query_port;
    context.query_rt_values = query_clock;
    context.query_device_ex = query_device_ex;
}

extern "C" {

int ibv_query_device(ibv_context* context, ibv_device_attr* device_attr) {
    constexpr std::uint8_t ack_delay = 15;
    *device_attr = {.node_guid = ibv_get_device_guid(context->device),
                    .sys_image_guid = ibv_get_device_guid(context->device),
                    .max_mr_size = UINT64_MAX,
                    .page_size_cap = ~std::uint64_t{0xfff},
                    .vendor_id = 0xffffff,
                    .max_qp = caps::queue_pairs,
                    .max_qp_wr = limits::work_requests,
                    .device_cap_flags = IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_SYS_IMAGE_GUID |
                                        IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_MEM_WINDOW |
                                        IBV_DEVICE_MEM_WINDOW_TYPE_2B | IBV_DEVICE_XRC,
                    .max_sge = limits::sges,
                    .max_sge_rd = limits::sges,
                    .max_cq = caps::completion_queues,
                    .max_cqe = caps::completions,
                    .max_mr = caps::memory_regions,
                    .max_pd = caps::protection_domains,
                    .max_qp_rd_atom = limits::reads,
                    .max_res_rd_atom = limits::reads * caps::queue_pairs,
                    .max_qp_init_rd_atom = limits::reads,
                    .atomic_cap = IBV_ATOMIC_HCA,
                    .max_mw = caps::memory_windows,
                    .max_mcast_grp = limits::group_attachments,
                    .max_mcast_qp_attach = limits::group_attachments,
                    .max_total_mcast_qp_attach = limits::group_attachments,
                    .max_ah = INT32_MAX,
                    .max_srq = caps::shared_receive_queues,
                    .max_srq_wr = limits::work_requests,
                    .max_srq_sge = limits::sges,
                    .max_pkeys = 1,
                    .local_ca_ack_delay = ack_delay,
                    .phys_port_cnt = 1};
    std::snprintf(device_attr->fw_ver, sizeof device_attr->fw_ver, "%s", SPINDRIFT_VERSION);
    return 0;
}

int ibv_query_port(ibv_context* context, std::uint8_t port_num, _compat_ibv_port_attr* port_attr) {
    return query_port(context, port_num, reinterpret_cast<ibv_port_attr*>(port_attr),
                      offsetof(ibv_port_attr, port_cap_flags2));
}

int ibv_query_gid(ibv_context* context, std::uint8_t port_num, int index, ibv_gid* gid) {
    ibv_gid_entry entry{};
    const int error = find_gid(context, port_num, index, entry);
    *gid = entry.gid;
    return fail_negative(error);
}

/// Private to rdma-core, but its tools call it. Its numbers are sysfs's, where 1 is RoCEv2.
int ibv_query_gid_type(ibv_context* context, std::uint8_t port_num, unsigned index, int* type) {
    ibv_gid_entry entry{};
    *type = 1;
    return fail_negative(find_gid(context, port_num, index, entry));
}

int _ibv_query_gid_ex(ibv_context* context, std::uint32_t port_num, std::uint32_t gid_index,
                      ibv_gid_entry* entry, std::uint32_t flags, std::size_t entry_size) {
    return flags != 0 || entry_size < sizeof *entry ? fail_errno(EINVAL)
                                                    : find_gid(context, port_num, gid_index, *entry);
}

ssize_t _ibv_query_gid_table(ibv_context* context, ibv_gid_entry* entries, std::size_t max_entries,
                             std::uint32_t flags, std::size_t entry_size) {
    const std::uint32_t count = Context::of(context).description.gid_count;
    if (flags != 0 || entry_size != sizeof *entries || max_entries < count) {
        return -EINVAL;
    }
    for (std::uint32_t index = 0; index < count; ++index) {
        find_gid(context, only_port, index, entries[index]);
    }
    return count;
}

int ibv_query_pkey(ibv_context* /*context*/, std::uint8_t port_num, int index, __be16* pkey) {
    *pkey = default_partition;
    return fail_negative(port_num == only_port && index == 0 ? 0 : EINVAL);
}

int ibv_get_pkey_index(ibv_context* /*context*/, std::uint8_t port_num, __be16 pkey) {
    return fail_negative(port_num == only_port && pkey == default_partition ? 0 : EINVAL);
}

}  // extern "C"
}  // namespace spindrift::rnic::verbs
