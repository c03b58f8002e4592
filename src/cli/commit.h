#pragma once

namespace trainctl::cli {

/// The commit that this was built from, or "unknown". tools/helpers/write_commit writes the definition.
const char* commit();

}  // namespace trainctl::cli
