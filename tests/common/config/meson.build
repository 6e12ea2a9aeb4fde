suites += {'config': {
  'sources': files('document_test.cpp', 'value_test.cpp'),
  'dependencies': [config],
}}
