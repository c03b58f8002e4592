#include "base/installation.h"
#include "io/tabular/arrow_lists.h"

namespace trainctl {

std::unique_ptr<ArrowLists> open_arrow_lists(const std::vector<fs::path>& files, const std::string& /*column*/) {
  throw Error(ExitCode::bad_data, files.at(0), ": this build cannot read Arrow; ", arrow_remedy(), ", or use `text`");
}

}  // namespace trainctl
