#include "apps/daemon/switch_daemon.hpp"

int main(int argc, char** argv) {
    spindrift::apps::SwitchDaemon daemon;
    return spindrift::apps::run_daemon(daemon, argc, argv);
}
