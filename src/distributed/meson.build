subdir('comm')
subdir('launch')
