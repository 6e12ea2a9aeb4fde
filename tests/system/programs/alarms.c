/* Has an alarm end each kind of wait many times, and prints how often it did. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>

static volatile sig_atomic_t alarms;

static void count(int number) {
    alarms += number == SIGALRM;
}

/* The alarm repeats, so a wait that misses one ends at the next. */
#define INTERRUPT(name, wait)                                              \
    do {                                                                   \
        int ended = 0;                                                     \
        for (int round = 0; round < 2000; ++round) {                       \
            const int before = alarms;                                     \
            const long result = wait;                                      \
            ended += result < 0 && errno == EINTR && alarms == before + 1; \
        }                                                                  \
        printf("%s %d\n", name, ended);                                    \
    } while (0)

int main(void) {
    int ends[2];
    char byte = 0;
    sigset_t none;
    struct sigaction installed;
    sigemptyset(&none);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = count}, NULL);
    sigaction(SIGALRM, NULL, &installed);
    if (pipe(ends) != 0 || installed.sa_handler != count || signal(SIGUSR1, count) != SIG_DFL ||
        signal(SIGUSR1, SIG_DFL) != count) {
        return 1;
    }
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    INTERRUPT("pause", pause());
    INTERRUPT("sigsuspend", sigsuspend(&none));
    INTERRUPT("read", read(ends[0], &byte, 1));
    INTERRUPT("poll", poll(NULL, 0, -1));
    INTERRUPT("usleep", usleep(900000));
}
