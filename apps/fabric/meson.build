fabric = declare_dependency(
  dependencies: daemon,
  link_with: library('fabric',
    files(
      'virtual_network.cpp',
    ),
    dependencies: daemon))
