// Times an MPI Allreduce, and checks every sum. allreduce.toml runs it on a fabric.
//
//   mpicc -O2 examples/allreduce.c -o examples/allreduce
//   allreduce [MEBIBYTES [ROUNDS]]
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { WARM_UP_ROUNDS = 1 };

int main(int argc, char** argv) {
    const int mebibytes = argc > 1 ? atoi(argv[1]) : 16;
    const int rounds = argc > 2 ? atoi(argv[2]) : 4;
    if (mebibytes < 1 || mebibytes > 1024 || rounds < 1) {
        fprintf(stderr, "usage: allreduce [MEBIBYTES, from 1 to 1024 [ROUNDS]]\n");
        return 2;
    }
    const int length = (int)(((size_t)mebibytes << 20) / sizeof(long));
    long* values = malloc(length * sizeof *values);
    int rank = 0;
    int ranks = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    double seconds = 0;
    long wrong = 0;
    for (int round = -WARM_UP_ROUNDS; round < rounds; ++round) {
        for (int index = 0; index < length; ++index) {
            values[index] = (rank + 1L) * index + round;
        }
        MPI_Barrier(MPI_COMM_WORLD);
        const double start = MPI_Wtime();
        MPI_Allreduce(MPI_IN_PLACE, values, length, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
        seconds += round >= 0 ? MPI_Wtime() - start : 0;
        for (int index = 0; index < length; ++index) {
            wrong += values[index] != ranks * (ranks + 1L) / 2 * index + (long)ranks * round;
        }
    }
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) {
        printf("Allreduce of %d MiB on %d ranks: %.1f us, %ld wrong sums\n", mebibytes, ranks,
               seconds / rounds * 1e6, wrong);
    }
    MPI_Finalize();
    free(values);
    return wrong != 0;
}
