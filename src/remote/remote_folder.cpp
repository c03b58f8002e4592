#include "remote/remote_folder.h"

#include "base/log.h"
#include "remote/object_store_hparams.h"

namespace trainctl {

RemoteFolder::RemoteFolder(std::string address, fs::path cache, bool reports_downloads)
    : address_(std::move(address)), cache_(std::move(cache)), reports_downloads_(reports_downloads) {
  constexpr std::string_view scheme = "s3://";
  if (!address_.starts_with(scheme)) return;
  const std::string path = address_.substr(scheme.size()) + '/';
  ObjectStoreHparams settings;
  settings.container = path.substr(0, path.find('/'));
  prefix_ = path.substr(path.find('/') + 1);
  store_ = settings.connect(DownloadOptions().retries);
}

fs::path RemoteFolder::fetch(const std::string& name) const {
  const std::string source = cat(address_, '/', name);
  const auto absent = [&] { return Error(ExitCode::bad_data, source, ": no such file; check `remote`"); };
  fs::path file = is_local() ? fs::path(source) : cache_ / name;
  if (path_exists(file)) return file;
  if (is_local()) throw absent();

  const File lock = wait_for_lock(cache_ / cat('.', name, ".lock"), "downloading " + source);
  if (path_exists(file)) return file;
  remove_fragments_of(file);
  log::write(reports_downloads_ ? log::Level::info : log::Level::debug, cat("downloading ", source, " to ", file));
  const DownloadOptions options{.chunk_size = 16 << 20, .progress_bar = false};
  try {
    if (!store_) {
      download(source, file, options);
    } else if (!store_->download(prefix_ + name, file, options)) {
      throw absent();
    }
  } catch (const TransientFailure& failure) {
    throw Error(ExitCode::environment, failure.what(), "; check the network, and run the command again");
  }
  return file;
}

}  // namespace trainctl
