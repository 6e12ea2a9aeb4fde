#!/bin/bash
# Runs configs/host0.toml against host1.toml through tor0.toml: once on clean links, and once under 1% loss.
# Then compares three load balancers on configs/scenarios/spraying.toml.
set -euo pipefail
root=$(dirname "$(readlink -f "$0")")/..
apps=$root/${SPINDRIFT_BUILD:-build}/apps

# A folder of its own for sockets and results keeps this run apart from any other.
work=$(mktemp -d -t spindrift-demo.XXXXXX)
export SPINDRIFT_RUN_DIR=$work
for node in tor0 host0 host1; do
    sed "s|socket=/tmp/|socket=$work/|" "$root/configs/$node.toml" >"$work/$node.toml"
done

clean_up() {
    local pid
    for pid in $(jobs -p); do
        kill "$pid" 2>/dev/null || true
    done
    wait
    rm -rf "$work"
}
trap clean_up EXIT
trap 'exit 130' INT
trap 'exit 143' TERM

fail() {
    tail -n 20 "$work"/*.log >&2
    echo "demo: $1" >&2
    exit 1
}

# start PROGRAM NODE [FLAGS]: in the background, so that a signal reaches the traps at once.
# The daemon is told to stop even if this script is killed outright.
start() {
    setpriv --pdeathsig=TERM "$apps/spindrift-$1" --config "$work/$2.toml" --out "$work/$2" "${@:3}" &
}

# transfer [FLAGS FOR THE SWITCH]
transfer() {
    start switch tor0 "$@" >"$work/tor0.log" 2>&1
    local switch=$!
    start rnic host1 >"$work/host1.log" 2>&1
    local receiver=$!
    start rnic host0
    wait $! || fail "the transfer failed"

    kill "$receiver" "$switch" || fail "a daemon ended early"
    wait "$receiver" || fail "host1 failed"
    wait "$switch" || fail "tor0 failed"
    /usr/bin/python3 "$root/scripts/demo_verdict.py" "$work"
}

echo "== host0 writes to host1 through tor0: three processes, RoCEv2 over memif"
transfer
echo
echo "== The same again, while tor0 drops 1% of the frames to host1"
transfer --set fault.flaky.kind=loss --set fault.flaky.port=host1 --set fault.flaky.probability=0.01
echo
echo "== Allreduce on 16 commodity NICs, in virtual time: ECMP, plain spraying (random) and Themis"
setpriv --pdeathsig=TERM "$apps/spindrift" compare "$root/configs/scenarios/spraying.toml" --out "$work/compare" \
    --vary switch.load_balancer=ecmp,random,themis 2>"$work/compare.log" &
wait $! || fail "the comparison failed"
