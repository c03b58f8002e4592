sources += files(
  'cell_values.cpp',
  'csv_layout.cpp',
  'csv_records.cpp',
  'csv_rows.cpp',
  'dates.cpp',
  'json_rows.cpp',
  'row_source.cpp',
)
sources += files(parquet.found() ? 'parquet_rows.cpp' : 'parquet_rows_absent.cpp')
