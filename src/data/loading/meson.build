sources += files(
  'feed.cpp',
  'length_buckets.cpp',
  'loader.cpp',
  'raw_text_feed.cpp',
)
