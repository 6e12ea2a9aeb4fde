/* one_way ADDRESS client|server: the client WRITEs the time every 100 us. The server spins on its memory and
 * on the clock, and prints how many it has seen and the longest that one took. */
#include <rdma/rdma_verbs.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static volatile int64_t stamp;

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

int main(int count, char** words) {
    const int is_server = strcmp(words[count - 1], "server") == 0;
    struct rdma_addrinfo hints = {.ai_flags = is_server ? RAI_PASSIVE : 0, .ai_port_space = RDMA_PS_TCP};
    struct rdma_addrinfo* place;
    struct rdma_cm_id* id;
    struct ibv_qp_init_attr queues = {.cap = {256, 1, 1, 1, 8}};
    rdma_getaddrinfo(words[1], "7471", &hints, &place);
    rdma_create_ep(&id, place, NULL, &queues);
    if (!is_server) {
        uint64_t target[2];
        rdma_connect(id, NULL);
        memcpy(target, id->event->param.conn.private_data, sizeof target);
        for (int round = 0; round < 200; ++round) {
            usleep(100);
            int64_t time = now();
            rdma_post_write(id, NULL, &time, 8, NULL, IBV_SEND_INLINE | IBV_SEND_SIGNALED, target[0],
                            target[1]);
        }
        return usleep(100);
    }
    rdma_listen(id, 1);
    rdma_get_request(id, &id);
    const uint64_t target[] = {(uintptr_t)&stamp, rdma_reg_write(id, (void*)&stamp, 8)->rkey};
    rdma_accept(id, &(struct rdma_conn_param){.private_data = target, .private_data_len = sizeof target});
    int seen = 0;
    int64_t worst = 0;
    for (int64_t last = 0, time, end = now() + 25000000; (time = now()) < end;) {
        if (stamp != last) {
            last = stamp;
            ++seen;
            worst = time - last > worst ? time - last : worst;
        }
    }
    printf("%d %.2f\n", seen, worst / 1e3);
}
