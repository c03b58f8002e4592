sources += files(
  'box_annotations.cpp',
  'box_layout.cpp',
  'box_splits.cpp',
  'coco_images.cpp',
  'coco_json.cpp',
  'folder_names.cpp',
  'paired_files.cpp',
  'stated_boxes.cpp',
  'voc_xml.cpp',
  'yolo_config.cpp',
  'yolo_text.cpp',
)
