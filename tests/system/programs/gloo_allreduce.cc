// gloo_allreduce RANK SIZE FOLDER: sums a vector over Gloo's ibverbs transport. The ranks meet in the folder.
#include <cstdio>
#include <thread>

#include <gloo/allreduce_ring_chunked.h>
#include <gloo/barrier_all_to_all.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/ibverbs/device.h>

int main(int /*count*/, char** words) {
    const int rank = std::stoi(words[1]);
    const int size = std::stoi(words[2]);
    auto device = gloo::transport::ibverbs::CreateDevice({"spindrift0", 1, 0});
    gloo::rendezvous::FileStore store{words[3]};
    const auto context = std::make_shared<gloo::rendezvous::Context>(rank, size);
    context->connectFullMesh(store, device);

    std::vector<int> values(1 << 16, rank + 1);
    gloo::AllreduceRingChunked<int> allreduce{context, {values.data()}, static_cast<int>(values.size())};
    gloo::BarrierAllToAll barrier{context};
    allreduce.run();
    barrier.run();
    // Gloo aborts if a buffer goes before its last send has completed, and its barrier does not wait for that.
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
    std::printf("%td right sums\n", std::count(values.begin(), values.end(), size * (size + 1) / 2));
}
