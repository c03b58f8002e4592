#include "remote/confinement.h"

#include <atomic>

namespace trainctl {
namespace {

std::atomic<bool> is_confined = false;

}  // namespace

void confine_data() { is_confined = true; }

bool is_data_confined() { return is_confined; }

void require_unconfined(const std::string& what) {
  if (!is_confined) return;
  throw Error(
      ExitCode::bad_data, what,
      ": is not on this machine, and nothing is downloaded on a checkpoint's word; point --datadir at the data, "
      "or to download it, write it out as val_dataset='{NAME: {...}}' and replace any stored datadir");
}

Repository& open_data_repository(const std::string& name, Repository::Type type) {
  if (!is_confined || path_exists(name)) return Repository::open(name, type);
  const std::size_t at = name.find('@');
  const HubCache cache(Repository::cache_name(name.substr(0, at), type));
  const std::string commit = cache.commit_of(at == std::string::npos ? "main" : name.substr(at + 1));
  const fs::path folder = cache.place_of(commit, "");
  if (commit.empty() || !path_exists(folder)) require_unconfined(name);
  return Repository::open(folder);
}

fs::path hub_dataset_file(const std::string& id, const std::string& file, std::int64_t retries) {
  Repository& repository = open_data_repository(id, Repository::Type::dataset);
  if (const auto path = repository.find(file, retries)) return *path;
  require_unconfined(cat(id, '/', file));
  repository.report_missing(file);
}

}  // namespace trainctl
