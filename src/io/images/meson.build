sources += files(
  'bitmap_font.cpp',
  'bmp.cpp',
  'bounding_box.cpp',
  'drawing.cpp',
  'image.cpp',
  'image_samples.cpp',
  'jpeg.cpp',
  'mask.cpp',
  'png.cpp',
  'tiff.cpp',
  'webp.cpp',
)
