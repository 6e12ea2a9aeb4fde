switching = declare_dependency(
  dependencies: [core, boost_headers],
  link_with: library('switch',
    files(
      'balance/themis/nak_filter.cpp',
      'balance/themis/qp_table.cpp',
      'balance/themis/receiver_view.cpp',
      'buffer/ecn_marker.cpp',
      'buffer/flow_control.cpp',
      'buffer/ingress_accounts.cpp',
      'buffer/plan.cpp',
      'context.cpp',
      'egress.cpp',
      'egress_report.cpp',
      'forwarding/bridge.cpp',
      'forwarding/icmp_responder.cpp',
      'forwarding/interfaces.cpp',
      'forwarding/mac_table.cpp',
      'forwarding/next_hops.cpp',
      'forwarding/route_table.cpp',
      'forwarding/router.cpp',
      'pipeline.cpp',
      'validate.cpp',
    ),
    # Pairs of counters in one vector register wait longer for the previous packet's store than scalars do.
    cpp_args: '-fno-tree-slp-vectorize',
    dependencies: [core, boost_headers]))

switch_config = declare_dependency(
  dependencies: [switching, config],
  link_with: library('switch_config', files('balance/themis/settings.cpp', 'config.cpp'),
    dependencies: [switching, config],
    override_options: cold_code))
