#include "remote/s3_store.h"

namespace trainctl {

std::unique_ptr<ObjectStore> open_s3_store(const S3Connection& connection) {
  throw Error(ExitCode::bad_recipe, connection.bucket,
              ": this build has no S3 client; build with -Ds3=enabled, or use the provider local");
}

}  // namespace trainctl
