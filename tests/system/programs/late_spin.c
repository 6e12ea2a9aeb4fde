/* Sleeps for a second, and then spins until another thread has slept for 100 us. */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

static atomic_bool is_done;

static void* finish(void* nothing) {
    usleep(100);
    is_done = 1;
    return nothing;
}

int main(void) {
    pthread_t other;
    sleep(1);
    pthread_create(&other, NULL, finish, NULL);
    while (!is_done) {
    }
}
