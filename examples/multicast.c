// Reliable multicast from plain libibverbs. Every member connects an RC queue pair to the group's address
// and QPN 1; then one sends, and the others receive and check every word. See docs/explanations/cepheus.md.
//
//   cc examples/multicast.c -o build/multicast -libverbs
#include <arpa/inet.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { GROUP_QPN = 1, FIRST_PSN = 0, PORT = 1, MESSAGES = 64, WORDS = 4096 };

static uint32_t messages[MESSAGES][WORDS];

static void require(bool holds, const char* failure, const char* reason) {
    if (!holds) {
        fprintf(stderr, "multicast: %s: %s\n", failure, reason);
        exit(1);
    }
}

static void* made(void* object, const char* failure) {
    require(object != NULL, failure, strerror(errno));
    return object;
}

static void check(int error, const char* failure) {
    require(error == 0, failure, strerror(error));
}

static uint32_t word_at(int message, int word) {
    return htonl((uint32_t)(message * WORDS + word + 1));
}

// A GID is an IPv6 address, or an IPv4 one mapped into IPv6.
static union ibv_gid gid_of(const char* address) {
    union ibv_gid gid = {.raw = {[10] = 0xff, [11] = 0xff}};
    require(inet_pton(AF_INET, address, &gid.raw[12]) == 1 || inet_pton(AF_INET6, address, gid.raw) == 1,
            address, "not an IP address");
    return gid;
}

// The first RoCEv2 GID of the group's IP version that is not link-local.
static uint8_t own_gid_index(struct ibv_context* device, const union ibv_gid* group) {
    const bool is_v4 = IN6_IS_ADDR_V4MAPPED((const struct in6_addr*)group);
    for (int index = 0; index <= UINT8_MAX; ++index) {
        struct ibv_gid_entry own;
        const struct in6_addr* address = (const struct in6_addr*)&own.gid;
        if (ibv_query_gid_ex(device, PORT, index, &own, 0) == 0 && own.gid_type == IBV_GID_TYPE_ROCE_V2 &&
            IN6_IS_ADDR_V4MAPPED(address) == is_v4 && !IN6_IS_ADDR_LINKLOCAL(address)) {
            return (uint8_t)index;
        }
    }
    require(false, "cannot reach the group", "the device has no address of its IP version");
    return 0;
}

// As for any RC peer.
static void connect_to(struct ibv_qp* qp, union ibv_gid group) {
    struct ibv_qp_attr to = {
        .qp_state = IBV_QPS_RTR,
        .ah_attr = {.grh = {.dgid = group, .sgid_index = own_gid_index(qp->context, &group), .hop_limit = 64},
                    .is_global = 1,
                    .port_num = PORT},
        .dest_qp_num = GROUP_QPN,
        .path_mtu = IBV_MTU_1024,
        .rq_psn = FIRST_PSN,
        .sq_psn = FIRST_PSN,
        .min_rnr_timer = 12,
        .timeout = 18,  // about a second
        .retry_cnt = 6,
        .rnr_retry = 6};
    check(ibv_modify_qp(qp, &to,
                        IBV_QP_STATE | IBV_QP_AV | IBV_QP_DEST_QPN | IBV_QP_PATH_MTU | IBV_QP_RQ_PSN |
                            IBV_QP_MIN_RNR_TIMER | IBV_QP_MAX_DEST_RD_ATOMIC),
          "cannot reach the group");
    to.qp_state = IBV_QPS_RTS;
    check(ibv_modify_qp(qp, &to,
                        IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                            IBV_QP_MAX_QP_RD_ATOMIC),
          "cannot get ready to send");
}

static void post_all(struct ibv_qp* qp, uint32_t lkey, bool sends) {
    for (int message = 0; message < MESSAGES; ++message) {
        struct ibv_sge buffer = {(uintptr_t)messages[message], sizeof messages[message], lkey};
        if (sends) {
            for (int word = 0; word < WORDS; ++word) {
                messages[message][word] = word_at(message, word);
            }
            struct ibv_send_wr send = {.sg_list = &buffer, .num_sge = 1, .opcode = IBV_WR_SEND}, *refused;
            check(ibv_post_send(qp, &send, &refused), "cannot post a send");
        } else {
            struct ibv_recv_wr receive = {.sg_list = &buffer, .num_sge = 1}, *refused;
            check(ibv_post_recv(qp, &receive, &refused), "cannot post a receive");
        }
    }
}

// A send completes when every receiver has it.
static void await_all(struct ibv_cq* cq, bool sends) {
    for (int message = 0; message < MESSAGES; ++message) {
        struct ibv_wc done;
        int count;
        while ((count = ibv_poll_cq(cq, 1, &done)) == 0) {
            usleep(100);
        }
        require(count == 1, "cannot poll", "the completion queue has failed");
        require(done.status == IBV_WC_SUCCESS, "a message failed", ibv_wc_status_str(done.status));
        for (int word = 0; !sends && word < WORDS; ++word) {
            require(messages[message][word] == word_at(message, word), "a message failed", "wrong contents");
        }
    }
}

int main(int argc, char** argv) {
    const bool sends = argc == 3 && strcmp(argv[1], "send") == 0;
    require(sends || (argc == 3 && strcmp(argv[1], "receive") == 0), "usage", "multicast send|receive GROUP");
    const union ibv_gid group = gid_of(argv[2]);

    struct ibv_device** devices = ibv_get_device_list(NULL);
    require(devices != NULL && devices[0] != NULL, "no RDMA device", "run it under `spindrift exec`");
    struct ibv_context* device = made(ibv_open_device(devices[0]), "cannot open the device");
    struct ibv_pd* pd = made(ibv_alloc_pd(device), "cannot make a protection domain");
    struct ibv_mr* mr =
        made(ibv_reg_mr(pd, messages, sizeof messages, IBV_ACCESS_LOCAL_WRITE), "cannot register");
    struct ibv_cq* cq =
        made(ibv_create_cq(device, MESSAGES, NULL, NULL, 0), "cannot make a completion queue");
    struct ibv_qp_init_attr shape = {
        .send_cq = cq,
        .recv_cq = cq,
        .cap = {.max_send_wr = MESSAGES, .max_recv_wr = MESSAGES, .max_send_sge = 1, .max_recv_sge = 1},
        .qp_type = IBV_QPT_RC,
        .sq_sig_all = 1};
    struct ibv_qp* qp = made(ibv_create_qp(pd, &shape), "cannot make a queue pair");
    struct ibv_qp_attr init = {.qp_state = IBV_QPS_INIT, .port_num = PORT};
    check(ibv_modify_qp(qp, &init, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
          "cannot set the queue pair up");

    connect_to(qp, group);
    post_all(qp, mr->lkey, sends);
    printf("QP %u has joined %s\n", qp->qp_num, argv[2]);
    fflush(stdout);
    await_all(cq, sends);
    printf("%s %d messages of %zu bytes\n", sends ? "sent" : "received and checked", MESSAGES,
           sizeof messages[0]);
    if (!sends) {
        sleep(2);  // If the last ACK is lost, the sender asks again after its timeout.
    }
    return 0;
}
