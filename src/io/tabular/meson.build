sources += files(
  'aligned_rows.cpp',
  'cell_values.cpp',
  'coco_writer.cpp',
  'csv_layout.cpp',
  'csv_records.cpp',
  'csv_rows.cpp',
  'dates.cpp',
  'header_layout.cpp',
  'json_rows.cpp',
  'npy_writer.cpp',
  'predicted_column.cpp',
  'prediction_file.cpp',
  'row_source.cpp',
  'text_writers.cpp',
  'workbook.cpp',
  'worksheet.cpp',
  'xlsx_rows.cpp',
  'xml_reader.cpp',
)
parquet_sources += files(
  'arrow_cells.cpp',
  'arrow_lists.cpp',
  'parquet_rows.cpp',
  'parquet_writer.cpp',
)
no_parquet_sources += files('arrow_lists_absent.cpp', 'parquet_rows_absent.cpp', 'parquet_writer_absent.cpp')
