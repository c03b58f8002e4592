#include "remote/local_store.h"

namespace trainctl {
namespace {

class LocalStore final : public ObjectStore {
 public:
  explicit LocalStore(fs::path folder) : folder_(std::move(folder)) {}

  std::string address_of(const std::string& name) const override { return path_of(name); }
  bool exists(const std::string& name) override { return path_exists(path_of(name)); }
  void upload(const fs::path& file, const std::string& name) override {
    copy(file, path_of(name), DownloadOptions{}.chunk_size, nullptr);
  }
  void put_text(const std::string& name, const std::string& text) override { write_file(path_of(name), text); }

  bool download(const std::string& name, const fs::path& file, const DownloadOptions& options) override {
    if (!exists(name)) return false;
    DownloadBar bar(fs::path(name).filename(), options);
    copy(path_of(name), file, options.chunk_size, &bar);
    return true;
  }

  std::optional<std::string> get_text(const std::string& name) override {
    if (!exists(name)) return std::nullopt;
    return File::to_read(path_of(name), ExitCode::environment).take(longest_text);
  }

 private:
  fs::path path_of(const std::string& name) const {
    const fs::path inside = fs::path(name).relative_path().lexically_normal();
    if (inside.empty() || *inside.begin() == "..") {
      throw Error(ExitCode::bad_data, in_quotes(name), " is not an object's name inside ", folder_,
                  "; remove the .. from it");
    }
    return folder_ / inside;
  }

  static void copy(const fs::path& from, const fs::path& to, std::int64_t chunk_size, DownloadBar* bar) {
    File source = File::to_read(from, ExitCode::environment);
    AtomicFile target(to);
    const std::int64_t size = source.size();
    std::int64_t done = 0;
    for (std::string chunk; !(chunk = source.take(static_cast<std::size_t>(chunk_size))).empty();) {
      target.write(chunk);
      done += std::ssize(chunk);
      if (bar != nullptr) bar->update(done, size);
    }
    target.commit();
  }

  fs::path folder_;
};

}  // namespace

std::unique_ptr<ObjectStore> open_local_store(fs::path folder) {
  return std::make_unique<LocalStore>(std::move(folder));
}

}  // namespace trainctl
