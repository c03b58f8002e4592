sources += files(
  'detection.cpp',
  'multibox_loss.cpp',
  'pictures.cpp',
  'pixel_classes.cpp',
  'prior_boxes.cpp',
  'python_scripts.cpp',
  'segmentation.cpp',
  'task_aligned_loss.cpp',
)
