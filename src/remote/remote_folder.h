#pragma once

#include <memory>

#include "remote/http.h"
#include "remote/object_store.h"

namespace trainctl {

/// Files in a folder, under an http address or in an S3 bucket. Those from elsewhere are downloaded when they are first
/// asked for, and kept. It may be used from several threads and processes.
class RemoteFolder {
 public:
  RemoteFolder(std::string address, fs::path cache, bool reports_downloads);

  const std::string& address() const { return address_; }
  bool is_local() const { return !store_ && !is_http_url(address_); }

  /// Where the file is on this machine. Throws if there is none.
  fs::path fetch(const std::string& name) const;

 private:
  std::string address_;
  fs::path cache_;
  bool reports_downloads_;
  std::unique_ptr<ObjectStore> store_;
  std::string prefix_;
};

}  // namespace trainctl
