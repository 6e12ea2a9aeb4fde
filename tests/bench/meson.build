executable('cpu_latency', 'cpu_latency.cpp', dependencies: dependency('threads'))
executable('rnic_bench', 'rnic_bench.cpp', dependencies: apps)
