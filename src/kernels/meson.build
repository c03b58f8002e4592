sources += files(
  'allocator.cpp',
  'attention.cpp',
  'autograd.cpp',
  'colour.cpp',
  'conv.cpp',
  'cpu.cpp',
  'linear.cpp',
  'platform.cpp',
  'random_fill.cpp',
  'resize.cpp',
  'thin_conv.cpp',
  'update_library.cpp',
  'update_plain.cpp',
  'winograd.cpp',
)
sources += files(onednn.found() ? 'onednn.cpp' : 'onednn_absent.cpp')

# Highway compiles these once for each instruction set by including them again, so each is a unit of its own.
highway_sources = files(
  'attention_passes.cpp',
  'batch_norm.cpp',
  'channel_pass.cpp',
  'cross_entropy.cpp',
  'dropout.cpp',
  'gates.cpp',
  'max_pool.cpp',
  'memory.cpp',
  'pool.cpp',
  'product.cpp',
  'row_norm.cpp',
  'thin_conv_passes.cpp',
  'update.cpp',
  'winograd_passes.cpp',
)
