#pragma once

#include <memory>

#include "remote/object_store.h"

namespace trainctl {

/// A store whose objects are the files under `folder`.
std::unique_ptr<ObjectStore> open_local_store(fs::path folder);

}  // namespace trainctl
