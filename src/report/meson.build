sources += files(
  'confusion_view.cpp',
  'curves.cpp',
  'page.cpp',
  'plot_view.cpp',
  'stored_json.cpp',
)

# The page's modules become one script, each after those that it imports.
script = ''
foreach name : ['dom', 'numbers', 'chart', 'plot', 'run_table', 'sweep_plots', 'diagnostics', 'samples', 'reloading', 'page']
  foreach line : fs.read(name + '.js').replace('\nexport ', '\n').split('\n')
    script += line.startswith('import ') ? '' : line + '\n'
  endforeach
endforeach
configure_file(input: 'page_parts.h.in', output: 'page_parts.h', configuration: {'style': fs.read('page.css'), 'script': script})
