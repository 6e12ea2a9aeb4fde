// A command may destroy a QP, so commands wait until what the RNIC owes has had its chance to leave.
#include <gtest/gtest.h>

#include "apps/host/host.hpp"
#include "common/core/heap_pool.hpp"
#include "rnic_emu/verbs/service/server.hpp"
#include "tests/rnic_emu/support/node.hpp"

namespace spindrift::apps {
namespace {

class VerbsServer : public testing::Test {
protected:
    void transmit(Time now) {
        std::array<Packet, max_burst> room{};
        pool.release(std::span{room}.first(server->transmit(now, 0, room)));
    }

    /// Until it looks for commands, that stays due.
    bool has_looked(Time now) const { return server->next_deadline() > now; }

    HeapPool pool;
    std::unique_ptr<workload::Host> host = workload::make_host({.port = test::port_of(0)}, pool, {});
    std::unique_ptr<rnic::verbs::Server> server = rnic::verbs::make_server(*host, host->device(), {});
    Time late = Time{} + milliseconds(20);
};

TEST_F(VerbsServer, AnLcoreThatLostItsCpuSendsBeforeItTakesCommands) {
    transmit(Time{});
    server->advance(late);
    EXPECT_FALSE(has_looked(late));
    transmit(late);
    EXPECT_TRUE(has_looked(late));
}

TEST_F(VerbsServer, APortThatCannotSendDoesNotHoldCommandsUp) {
    transmit(Time{});
    server->advance(late);
    server->advance(late);
    EXPECT_TRUE(has_looked(late));
}

}  // namespace
}  // namespace spindrift::apps
