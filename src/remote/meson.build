sources += files(
  'base_weights.cpp',
  'confinement.cpp',
  'download_retries.cpp',
  'http.cpp',
  'hub_cache.cpp',
  'local_store.cpp',
  'mlflow_client.cpp',
  'object_store_hparams.cpp',
  'remote_folder.cpp',
  'repository.cpp',
  'transfer.cpp',
  'weight_files.cpp',
)
sources += files(has_s3 ? 's3_store.cpp' : 's3_store_absent.cpp')
