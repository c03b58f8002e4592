#include "core/run_info.h"

#include <algorithm>

#include "base/files.h"
#include "base/text.h"

namespace trainctl {
namespace {

/// It lists what the run writes outside its folder.
fs::path list_file(const RunInfo& run) { return run.folder() / ".outputs"; }

/// From `output_dir`, so that it holds when all is moved.
std::string entry_for(const RunInfo& run, const fs::path& path) {
  return in_quotes(fs::absolute(path)
                       .lexically_normal()
                       .lexically_proximate(fs::absolute(run.output_dir).lexically_normal())
                       .native());
}

bool is_own(const RunInfo& run, const fs::path& path) {
  if (*fs::absolute(path).lexically_normal().lexically_proximate(fs::absolute(run.folder())).begin() != "..") {
    return true;
  }
  return path_exists(list_file(run)) &&
         std::ranges::count(split(read_file(list_file(run)), "\n"), entry_for(run, path)) > 0;
}

}  // namespace

bool RunInfo::may_replace(const fs::path& path) const { return overwrites || (resumes && is_own(*this, path)); }

void RunInfo::claim(const fs::path& path) const {
  if (has_folder && !is_own(*this, path)) File::to_append(list_file(*this)).write(entry_for(*this, path) + '\n');
}

}  // namespace trainctl
