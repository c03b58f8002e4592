sources += files(
  'feed.cpp',
  'length_buckets.cpp',
  'loader.cpp',
  'piped_feed.cpp',
  'raw_text_feed.cpp',
)
