#include "apps/daemon/rnic_daemon.hpp"

int main(int argc, char** argv) {
    spindrift::apps::RnicDaemon daemon;
    return spindrift::apps::run_daemon(daemon, argc, argv);
}
