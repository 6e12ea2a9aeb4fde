/* Prints for how many microseconds each way to wait has waited, by each clock. */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <threads.h>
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

static void wait_for_timerfd(long first_us, long interval_us, int expiries) {
    const int timer = timerfd_create(CLOCK_MONOTONIC, 0);
    timerfd_settime(timer, 0, &(struct itimerspec){{0, interval_us * 1000}, {0, first_us * 1000}}, NULL);
    for (long long count = 0; expiries > 0 && read(timer, &count, sizeof count) > 0;) {
        expiries -= count;
    }
    close(timer);
}

static void wait_for_timer(time_t span) {
    timer_t timer;
    timer_create(CLOCK_REALTIME, NULL, &timer);
    timer_settime(timer, 0, &(struct itimerspec){.it_value = {span, 0}}, NULL);
    pause();
}

static const struct timespec* after(time_t span) {
    static struct timespec end;
    clock_gettime(CLOCK_REALTIME, &end);
    end.tv_sec += span;
    return &end;
}

/* It may wake early without a notification. */
static void wait_for_condition(pthread_mutex_t* mutex, const struct timespec* end) {
    pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    while (pthread_cond_timedwait(&condition, mutex, end) != ETIMEDOUT) {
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
    struct itimerval left;
    TIME("ualarm", (ualarm(40, 0), getitimer(ITIMER_REAL, &left), pause(), usleep(left.it_value.tv_usec)));
    TIME("timerfd", wait_for_timerfd(300, 100, 4));
    TIME("timer", wait_for_timer(30));
    TIME("thrd_sleep", thrd_sleep(&(struct timespec){0, 40000}, NULL));
    TIME("sigtimedwait", sigtimedwait(&(sigset_t){0}, NULL, &(struct timespec){0, 50000}));
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&mutex);
    TIME("condition", wait_for_condition(&mutex, after(1)));
    TIME("mutex", pthread_mutex_timedlock(&mutex, after(2)));
    TIME("spin", spin_for(500));
}
