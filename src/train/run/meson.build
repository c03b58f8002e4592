sources += files(
  'folder_guard.cpp',
  'lineage.cpp',
  'rank_sync.cpp',
  'restore.cpp',
  'resume.cpp',
  'resumed_run.cpp',
  'run_checkpoint.cpp',
  'run_folder.cpp',
  'run_identity.cpp',
  'run_stamps.cpp',
  'save_folder_lock.cpp',
  'stored_run.cpp',
)
