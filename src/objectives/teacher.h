#pragma once

#include <functional>

#include "core/data_info.h"
#include "core/model.h"

namespace trainctl {

/// A frozen model, ready to run on its device.
struct Teacher {
  std::string name;
  Model model;
  TargetInfo target;  ///< What it was trained on.
  /// The student's batch as the teacher takes it.
  std::function<Batch(Batch)> batch_for;
  /// Of its weights, so that a resume can tell another.
  std::uint64_t checksum = 0;
};

}  // namespace trainctl
