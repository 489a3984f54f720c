// Preloaded into an MPI program, it has rank 0 print each collective and the bytes of all its
// parts.
#include <mpi.h>

#include <cstdio>
#include <numeric>

namespace {

bool is_first(MPI_Comm ranks) {
  int rank = 0;
  PMPI_Comm_rank(ranks, &rank);
  return rank == 0;
}

void log_floats(const char* name, const int* counts, MPI_Comm ranks) {
  int size = 0;
  PMPI_Comm_size(ranks, &size);
  if (is_first(ranks)) {
    std::fprintf(stderr, "collective %s %zu\n", name,
                 std::reduce(counts, counts + size) * sizeof(float));
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
int MPI_Allgatherv(const void* own, int count, MPI_Datatype own_type, void* all, const int* counts,
                   const int* starts, MPI_Datatype type, MPI_Comm ranks) {
  log_floats("all-gather", counts, ranks);
  return PMPI_Allgatherv(own, count, own_type, all, counts, starts, type, ranks);
}

int MPI_Gatherv(const void* own, int count, MPI_Datatype own_type, void* all, const int* counts,
                const int* starts, MPI_Datatype type, int root, MPI_Comm ranks) {
  log_floats("gather", counts, ranks);
  return PMPI_Gatherv(own, count, own_type, all, counts, starts, type, root, ranks);
}

int MPI_Bcast(void* words, int count, MPI_Datatype type, int root, MPI_Comm ranks) {
  if (is_first(ranks)) {
    std::fprintf(stderr, "collective rest-of-broadcast %zu\n", count * sizeof(int));
  }
  return PMPI_Bcast(words, count, type, root, ranks);
}

int MPI_Ibcast(void* words, int count, MPI_Datatype type, int root, MPI_Comm ranks,
               MPI_Request* request) {
  if (is_first(ranks)) {
    std::fputs("collective broadcast\n", stderr);
  }
  return PMPI_Ibcast(words, count, type, root, ranks, request);
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
