/* Two processes pass a byte back and forth, on sockets that have timeouts. */
#include <stdio.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

int main(void) {
    int ends[2];
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    const int is_parent = fork() != 0;
    const int own = ends[is_parent];
    setsockopt(own, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){60, 0}, sizeof(struct timeval));
    int errors = 0;
    char byte = 0;
    for (int round = 0; round < 20000; ++round) {
        errors += write(own, &byte, 1) != 1;
        while (recv(own, &byte, 1, 0) < 0) {
            ++errors;
        }
    }
    if (is_parent) {
        printf("%d errors\n", errors);
    }
}
