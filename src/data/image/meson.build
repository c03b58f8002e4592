sources += files(
  'byte_images.cpp',
  'folder_names.cpp',
  'image_depth.cpp',
  'image_files.cpp',
  'image_folder.cpp',
  'image_keys.cpp',
  'image_labels.cpp',
  'image_layout.cpp',
  'image_listing.cpp',
  'image_transform.cpp',
  'tar_shards.cpp',
)
