# The verbs library links it too.
os = declare_dependency(
  include_directories: project_root,
  link_with: library('os', files('huge_heap.cpp', 'local_socket.cpp', 'shared_memory.cpp'), include_directories: project_root, pic: true))
