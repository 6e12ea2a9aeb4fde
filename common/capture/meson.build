capture = declare_dependency(
  dependencies: core,
  link_with: library('capture', files('capture.cpp', 'reader.cpp'),
    dependencies: [core, fmt, dependency('libpcap')]))
