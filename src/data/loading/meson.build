sources += files(
  'feed.cpp',
  'length_buckets.cpp',
  'loader.cpp',
)
