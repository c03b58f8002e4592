sources += files(
  'board.cpp',
  'buckets.cpp',
  'collectives.cpp',
  'config.cpp',
  'devices.cpp',
  'launch.cpp',
  'messages.cpp',
  'placement.cpp',
  'session.cpp',
  'sockets.cpp',
  'supervisor.cpp',
  'watchdog.cpp',
)
