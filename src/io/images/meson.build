sources += files(
  'bmp.cpp',
  'image.cpp',
  'jpeg.cpp',
  'png.cpp',
  'tiff.cpp',
  'webp.cpp',
)
