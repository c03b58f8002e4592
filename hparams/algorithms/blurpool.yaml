# Blur before every stride and max pool.
algorithms:
  blurpool: {blur_first: true}
