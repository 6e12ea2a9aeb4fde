/* windows client|server ADDRESS: the server lends a window, which the client writes, reads back and
 * invalidates with a SEND. After that a WRITE to it has to fail. */
#include <rdma/rdma_verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) ((condition) ? (void)0 : (printf("failed: %s\n", #condition), exit(1)))

enum { size = 5000 };

static struct {
    uint64_t address;
    uint32_t key;
    uint32_t note;
    char data[size];
    char copy[size];
} memory;

static struct rdma_cm_id* id;
static struct ibv_mr* region;

static enum ibv_wc_status perform(struct ibv_send_wr request, void* data, uint32_t length) {
    struct ibv_sge piece = {(uintptr_t)data, length, region->lkey};
    struct ibv_send_wr* refused;
    struct ibv_wc done;
    request.sg_list = &piece;
    request.num_sge = length > 0;
    request.send_flags = IBV_SEND_SIGNALED;
    CHECK(ibv_post_send(id->qp, &request, &refused) == 0 && rdma_get_send_comp(id, &done) == 1);
    return done.status;
}

static void fill(char* data) {
    for (int index = 0; index < size; ++index) {
        data[index] = (char)(index % 251);
    }
}

static void serve(void) {
    struct ibv_wc done;
    struct ibv_mw* window = ibv_alloc_mw(id->pd, IBV_MW_TYPE_2);
    CHECK(window != NULL && rdma_post_recv(id, NULL, &memory.note, 4, region) == 0);
    CHECK(rdma_post_recv(id, NULL, &memory.note, 4, region) == 0 && rdma_accept(id, NULL) == 0);
    CHECK(rdma_get_recv_comp(id, &done) == 1 && done.status == IBV_WC_SUCCESS);

    memory.address = (uintptr_t)memory.data;
    memory.key = ibv_inc_rkey(window->rkey);
    const struct ibv_mw_bind_info lent = {region, memory.address, size,
                                          IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ};
    CHECK(perform((struct ibv_send_wr){.opcode = IBV_WR_BIND_MW, .bind_mw = {window, memory.key, lent}}, NULL,
                  0) == IBV_WC_SUCCESS);
    CHECK(perform((struct ibv_send_wr){.opcode = IBV_WR_SEND}, &memory, 12) == IBV_WC_SUCCESS);

    CHECK(rdma_get_recv_comp(id, &done) == 1 && done.status == IBV_WC_SUCCESS);
    /* The flag is not checked: Soft-RoCE gives programs the kernel's bit for it, which is another. */
    CHECK(done.invalidated_rkey == memory.key);
    /* The client's last WRITE fails this QP, which flushes the receive. */
    CHECK(rdma_post_recv(id, NULL, &memory.note, 4, region) == 0);
    CHECK(perform((struct ibv_send_wr){.opcode = IBV_WR_SEND}, &memory.note, 4) == IBV_WC_SUCCESS);
    CHECK(rdma_get_recv_comp(id, &done) == 1 && done.status != IBV_WC_SUCCESS);
    fill(memory.copy);
    CHECK(memcmp(memory.data, memory.copy, size) == 0);
}

static void ask(void) {
    struct ibv_wc done;
    CHECK(rdma_post_recv(id, NULL, &memory, 12, region) == 0);
    CHECK(rdma_post_recv(id, NULL, &memory.note, 4, region) == 0 && rdma_connect(id, NULL) == 0);
    CHECK(perform((struct ibv_send_wr){.opcode = IBV_WR_SEND}, &memory.note, 4) == IBV_WC_SUCCESS);
    CHECK(rdma_get_recv_comp(id, &done) == 1 && done.status == IBV_WC_SUCCESS);

    const struct ibv_send_wr write = {.opcode = IBV_WR_RDMA_WRITE, .wr.rdma = {memory.address, memory.key}};
    const struct ibv_send_wr read = {.opcode = IBV_WR_RDMA_READ, .wr.rdma = {memory.address, memory.key}};
    fill(memory.data);
    CHECK(perform(write, memory.data, size) == IBV_WC_SUCCESS);
    CHECK(perform(read, memory.copy, size) == IBV_WC_SUCCESS && memcmp(memory.data, memory.copy, size) == 0);
    CHECK(perform((struct ibv_send_wr){.opcode = IBV_WR_SEND_WITH_INV, .invalidate_rkey = memory.key},
                  &memory.note, 4) == IBV_WC_SUCCESS);
    CHECK(rdma_get_recv_comp(id, &done) == 1 && done.status == IBV_WC_SUCCESS);
    CHECK(perform(write, memory.data + 1, 100) == IBV_WC_REM_ACCESS_ERR);
    rdma_disconnect(id);
}

int main(int count, char** words) {
    CHECK(count == 3);
    const int is_server = strcmp(words[1], "server") == 0;
    struct rdma_addrinfo hints = {.ai_flags = is_server ? RAI_PASSIVE : 0, .ai_port_space = RDMA_PS_TCP};
    struct rdma_addrinfo* place;
    struct ibv_qp_init_attr queues = {.cap = {4, 4, 1, 1, 0}};
    CHECK(rdma_getaddrinfo(words[2], "7471", &hints, &place) == 0);
    CHECK(rdma_create_ep(&id, place, NULL, &queues) == 0);
    if (is_server) {
        CHECK(rdma_listen(id, 1) == 0 && puts("listening") > 0 && rdma_get_request(id, &id) == 0);
    }
    region = ibv_reg_mr(id->pd, &memory, sizeof memory, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
    CHECK(region != NULL);
    is_server ? serve() : ask();
    puts("the window worked, and then was closed");
}
