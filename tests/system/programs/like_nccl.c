/* Finds libibverbs as NCCL does, and makes NCCL's calls in its order to send one buffer. The receiver writes
   where it wants the data, the sender spins on that and WRITEs with an immediate, and the receiver flushes
   with a READ of itself.

   like_nccl RANK RECEIVER_ADDRESS */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define REQUIRE(holds) \
    ((holds) ? (void)0 : (fprintf(stderr, "line %d: expected %s\n", __LINE__, #holds), exit(1)))
#define CALL_OF(version, name) ((__typeof__(&name))found(#name, version))
#define CALL(name) CALL_OF("IBVERBS_1.1", name)
#undef ibv_query_port

enum { WORDS = 1 << 18, RIGHTS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ };

struct Place {
    uint64_t address;
    uint32_t rkey;
    volatile uint32_t is_ready;
};

struct Hello {
    union ibv_gid gid;
    uint32_t qpn;
    struct Place fifo;
};

static void* library;
static struct Place fifo;
static uint32_t words[WORDS];

static void* found(const char* name, const char* version) {
    void* function = dlvsym(library, name, version);
    REQUIRE(function != NULL);
    return function;
}

static void* watch_events(void* device) {
    struct ibv_async_event event;
    while (CALL(ibv_get_async_event)(device, &event) == 0) {
        fprintf(stderr, "%s\n", CALL(ibv_event_type_str)(event.event_type));
        CALL(ibv_ack_async_event)(&event);
    }
    return NULL;
}

static int meet(int is_receiver, const char* receiver) {
    const struct sockaddr_in address = {AF_INET, htons(4000), {inet_addr(receiver)}, {0}};
    const int own = socket(AF_INET, SOCK_STREAM, 0);
    if (is_receiver) {
        REQUIRE(bind(own, (const struct sockaddr*)&address, sizeof address) == 0 && listen(own, 1) == 0);
        return accept(own, NULL, NULL);
    }
    while (connect(own, (const struct sockaddr*)&address, sizeof address) != 0) {
        usleep(1000);
    }
    return own;
}

static struct ibv_qp* create_qp(struct ibv_pd* pd, struct ibv_cq* cq) {
    struct ibv_qp_init_attr init = {
        .send_cq = cq, .recv_cq = cq, .cap = {256, 256, 1, 1, 64}, .qp_type = IBV_QPT_RC};
    struct ibv_qp* qp = CALL(ibv_create_qp)(pd, &init);
    struct ibv_qp_attr first = {.qp_state = IBV_QPS_INIT, .port_num = 1, .qp_access_flags = RIGHTS};
    REQUIRE(CALL(ibv_modify_qp)(qp, &first,
                                IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) == 0);
    return qp;
}

static void connect_qp(struct ibv_qp* qp, union ibv_gid gid, uint32_t qpn, enum ibv_mtu mtu) {
    struct ibv_qp_attr next = {
        .qp_state = IBV_QPS_RTR,
        .path_mtu = mtu,
        .dest_qp_num = qpn,
        .max_dest_rd_atomic = 1,
        .min_rnr_timer = 12,
        .timeout = 18,
        .retry_cnt = 7,
        .rnr_retry = 7,
        .max_rd_atomic = 1,
        .ah_attr = {.grh = {.dgid = gid, .hop_limit = 255}, .is_global = 1, .port_num = 1}};
    REQUIRE(CALL(ibv_modify_qp)(qp, &next,
                                IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                    IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER) == 0);
    next.qp_state = IBV_QPS_RTS;
    REQUIRE(CALL(ibv_modify_qp)(qp, &next,
                                IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                    IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC) == 0);
}

static struct ibv_mr* region(struct ibv_pd* pd, void* memory, size_t length) {
    return CALL_OF("IBVERBS_1.8", ibv_reg_mr_iova2)(pd, memory, length, (uintptr_t)memory,
                                                    RIGHTS | IBV_ACCESS_RELAXED_ORDERING);
}

static void post(struct ibv_qp* qp, enum ibv_wr_opcode opcode, unsigned flags, struct ibv_sge local,
                 struct Place remote) {
    struct ibv_send_wr request = {.sg_list = &local,
                                  .num_sge = 1,
                                  .opcode = opcode,
                                  .send_flags = flags,
                                  .imm_data = htonl(local.length),
                                  .wr.rdma = {remote.address, remote.rkey}};
    struct ibv_send_wr* refused = NULL;
    REQUIRE(ibv_post_send(qp, &request, &refused) == 0);
}

static struct ibv_wc complete(struct ibv_cq* cq) {
    struct ibv_wc done;
    while (ibv_poll_cq(cq, 1, &done) == 0) {
    }
    REQUIRE(done.status == IBV_WC_SUCCESS);
    return done;
}

int main(int count, char** arguments) {
    REQUIRE(count == 3 && (library = dlopen("libibverbs.so.1", RTLD_NOW)) != NULL);
    const int is_receiver = atoi(arguments[1]) == 1;
    int devices = 0;
    REQUIRE(CALL(ibv_fork_init)() == 0);
    struct ibv_device** list = CALL(ibv_get_device_list)(&devices);
    REQUIRE(devices == 1);
    struct ibv_context* device = CALL(ibv_open_device)(list[0]);
    struct ibv_device_attr limits;
    struct ibv_port_attr port = {0};
    REQUIRE(CALL(ibv_query_device)(device, &limits) == 0 &&
            CALL(ibv_query_port)(device, 1, (void*)&port) == 0);
    REQUIRE(port.state == IBV_PORT_ACTIVE && port.link_layer == IBV_LINK_LAYER_ETHERNET);
    pthread_t watcher;
    REQUIRE(pthread_create(&watcher, NULL, watch_events, device) == 0);
    CALL(ibv_free_device_list)(list);

    const int bootstrap = meet(is_receiver, arguments[2]);
    struct ibv_pd* pd = CALL(ibv_alloc_pd)(device);
    struct ibv_cq* cq = CALL(ibv_create_cq)(device, 512, NULL, NULL, 0);
    struct ibv_qp* qp = create_qp(pd, cq);
    struct ibv_mr* fifo_region = region(pd, &fifo, sizeof fifo);
    struct Hello own = {.qpn = qp->qp_num, .fifo = {(uintptr_t)&fifo, fifo_region->rkey, 0}};
    struct Hello peer;
    REQUIRE(CALL(ibv_query_gid)(device, 1, 0, &own.gid) == 0);
    REQUIRE(write(bootstrap, &own, sizeof own) == sizeof own &&
            read(bootstrap, &peer, sizeof peer) == sizeof peer);
    connect_qp(qp, peer.gid, peer.qpn, port.active_mtu);
    char ready = 1;
    REQUIRE(write(bootstrap, &ready, 1) == 1 && read(bootstrap, &ready, 1) == 1);

    struct ibv_mr* data = region(pd, words, sizeof words);
    if (is_receiver) {
        struct ibv_qp* flusher = create_qp(pd, cq);
        connect_qp(flusher, own.gid, flusher->qp_num, port.active_mtu);
        struct ibv_recv_wr receive = {0};
        struct ibv_recv_wr* refused = NULL;
        REQUIRE(ibv_post_recv(qp, &receive, &refused) == 0);
        const struct Place wanted = {(uintptr_t)words, data->rkey, 1};
        post(qp, IBV_WR_RDMA_WRITE, IBV_SEND_INLINE, (struct ibv_sge){(uintptr_t)&wanted, sizeof wanted, 0},
             peer.fifo);
        REQUIRE(ntohl(complete(cq).imm_data) == sizeof words);
        post(flusher, IBV_WR_RDMA_READ, IBV_SEND_SIGNALED,
             (struct ibv_sge){(uintptr_t)&fifo, 1, fifo_region->lkey}, wanted);
        complete(cq);
        REQUIRE(CALL(ibv_destroy_qp)(flusher) == 0);
        for (uint32_t index = 0; index < WORDS; ++index) {
            REQUIRE(words[index] == index * 7);
        }
        printf("received and checked %zu bytes\n", sizeof words);
    } else {
        for (uint32_t index = 0; index < WORDS; ++index) {
            words[index] = index * 7;
        }
        while (!fifo.is_ready) {
        }
        post(qp, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_SEND_SIGNALED,
             (struct ibv_sge){(uintptr_t)words, sizeof words, data->lkey}, fifo);
        complete(cq);
    }
    REQUIRE(CALL(ibv_destroy_qp)(qp) == 0 && CALL(ibv_dereg_mr)(data) == 0 &&
            CALL(ibv_dereg_mr)(fifo_region) == 0);
    REQUIRE(CALL(ibv_destroy_cq)(cq) == 0 && CALL(ibv_dealloc_pd)(pd) == 0);
    return 0;
}
