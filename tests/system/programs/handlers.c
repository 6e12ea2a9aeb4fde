/* Takes four seconds: two until its alarms, and two asleep. */
#define _POSIX_C_SOURCE 200809L /* NOLINT(bugprone-reserved-identifier) */
#include <setjmp.h>
#include <signal.h>
#include <unistd.h>

static sigjmp_buf timed_out;

static void jump(int number) {
    siglongjmp(timed_out, number);
}

static void read_cycles(int number) {
    (void)number;
    __builtin_ia32_rdtsc();
}

int main(void) {
    signal(SIGSEGV, _exit);
    signal(SIGALRM, read_cycles);
    sigset_t others;
    sigfillset(&others);
    sigdelset(&others, SIGALRM);
    alarm(1);
    sigsuspend(&others);

    signal(SIGALRM, jump);
    if (sigsetjmp(timed_out, 1) == 0) {
        alarm(1);
        sleep(2);
        return 1;
    }
    return (int)sleep(2);
}
