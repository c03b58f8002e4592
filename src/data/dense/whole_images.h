#pragma once

#include "core/dataset.h"

namespace trainctl {

/// Images without targets, as a segmenter or a detector takes them.
std::shared_ptr<const Dataset> unlabelled_whole_images(std::vector<std::string> files, const DataInfo& info);

}  // namespace trainctl
