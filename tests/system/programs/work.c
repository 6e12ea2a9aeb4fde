/* Computes for 0.3 ms of CPU time between its naps, and after the last for 5 ms. */
#include <time.h>
#include <unistd.h>

static long cpu_us(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

int main(void) {
    for (int left = 3000; left >= 0; --left) {
        usleep(10);
        for (const long end = cpu_us() + (left > 0 ? 300 : 5000); cpu_us() < end;) {
            for (volatile int turn = 0; turn < 10000; ++turn) {
            }
        }
    }
}
