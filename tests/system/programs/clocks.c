/* Prints for how many microseconds each way to wait has waited, by each clock. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static double monotonic(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

static double calendar(void) {
    struct timeval now;
    gettimeofday(&now, NULL);
    return now.tv_sec * 1e6 + now.tv_usec;
}

static void ignore(int number) {
    (void)number;
}

static void spin_for(double span) {
    for (const double end = monotonic() + span; monotonic() < end;) {
    }
}

#define TIME(name, wait)                                                          \
    do {                                                                          \
        const double first = monotonic(), second = calendar();                    \
        wait;                                                                     \
        printf("%s %.1f %.1f\n", name, monotonic() - first, calendar() - second); \
    } while (0)

int main(void) {
    struct epoll_event event;
    signal(SIGALRM, ignore);
    TIME("usleep", usleep(250));
    TIME("sleep", sleep(600));
    TIME("poll", poll(NULL, 0, 3));
    TIME("epoll", epoll_wait(epoll_create1(0), &event, 1, 7));
    TIME("alarm", (alarm(2), pause()));
    TIME("spin", spin_for(500));
}
