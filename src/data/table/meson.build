sources += files(
  'table.cpp',
  'table_dataset.cpp',
  'table_fitting.cpp',
  'table_notation.cpp',
  'table_plan.cpp',
  'table_rows.cpp',
  'table_survey.cpp',
  'table_text.cpp',
)
