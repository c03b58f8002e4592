sources += files(
  'class_order.cpp',
  'registry.cpp',
  'wanted_targets.cpp',
)
subdir('annotations')
subdir('arrays')
subdir('dense')
subdir('embedding')
subdir('image')
subdir('loading')
subdir('published')
subdir('split')
subdir('table')
subdir('tagged')
subdir('text')
