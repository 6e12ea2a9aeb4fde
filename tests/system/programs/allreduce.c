/* Sums vectors over all ranks at several lengths, and checks every element. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static long element(int rank, int index, int round) {
    return (long)(rank + 1) * index + round;
}

int main(int argc, char** argv) {
    enum { rounds = 20, longest = 1 << 17 };
    int rank = 0;
    int ranks = 0;
    long wrong = 0;
    long* own = malloc(longest * sizeof *own);
    long* sums = malloc(longest * sizeof *sums);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (int round = 0; round < rounds; ++round) {
        const int length = longest >> (round % 4 * 5);
        for (int index = 0; index < length; ++index) {
            own[index] = element(rank, index, round);
        }
        MPI_Allreduce(own, sums, length, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
        for (int index = 0; index < length; ++index) {
            for (int other = 0; other < ranks; ++other) {
                sums[index] -= element(other, index, round);
            }
            wrong += sums[index] != 0;
        }
    }
    printf("rank %d of %d: %ld wrong sums\n", rank, ranks, wrong);
    MPI_Finalize();
    return wrong != 0;
}
