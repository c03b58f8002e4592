sources += files(
  'confusion_view.cpp',
  'curves.cpp',
  'page.cpp',
)
