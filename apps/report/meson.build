page_text = custom_target('page_text',
  input: [
    'page/page.html',
    'page/style.css',
    get_option('chart_js'),
    'page/elements.js',
    'page/charts.js',
    'page/topology.js',
    'page/run.js',
    'page/compare.js',
    'page/main.js',
  ],
  output: 'page_text.cpp',
  command: [find_program('python3'), files('embed.py'), '@OUTPUT@', '@INPUT@'])
