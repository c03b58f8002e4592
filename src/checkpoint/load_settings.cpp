#include "checkpoint/load_settings.h"

#include <random>

#include "checkpoint/shards.h"
#include "config/checker.h"
#include "remote/http.h"

namespace trainctl {
namespace {

std::string filled(const std::optional<NameTemplate>& path) {
  constexpr std::int64_t first = 0;
  return path ? path->fill({{"rank", first}, {"local_rank", first}, {"node_rank", first}}) : "";
}

/// In the same folder of the same host, whatever `name` holds.
std::string address_beside(const std::string& url, const std::string& name) {
  const std::string place = url.substr(0, url.find_first_of("?#"));
  const std::size_t last_slash = place.rfind('/');
  return cat(last_slash > place.find("//") + 1 ? place.substr(0, last_slash) : place, '/', url_escaped(name));
}

}  // namespace

void LoadSettings::describe(Fields& f) {
  f("load_path", path,
    "Start a new run from this checkpoint or these weights: a file, a run's folder, an http(s) address, or a name in "
    "load_object_store.");
  f("load_object_store", object_store, "The object store that load_path is in.", {.optional = true});
  f("load_weights_only", weights_only, "Take only the weights, and start the clock and the optimizer afresh.");
  f("load_strict_model_weights", strict_model_weights,
    "Weights that the model has no place for are an error, as missing ones are. False leaves them out.");
  f("load_ignore_keys", ignore_keys,
    "Glob patterns of weights to leave out, such as a head. It implies load_weights_only.");
  f("load_chunk_size", chunk_size, "Bytes downloaded at a time.", {.min = 1});
  f("load_progress_bar", progress_bar, "Show a bar while downloading.");
}

void LoadSettings::resolve(Checker& check) const {
  check.attempt("load_path", [&] { filled(path); });
  if (!ignore_keys.empty() && !path) check.fail("load_ignore_keys", "there is nothing to load; set load_path");
  if (object_store && !path) {
    check.fail("load_object_store", "there is nothing to load; set load_path to an object's name");
  }
}

std::string LoadSettings::shown_path() const { return without_credentials(filled(path)); }

Checkpoint LoadSettings::fetch(const fs::path& scratch_folder) const {
  const std::string source = filled(path);
  if (!object_store && !is_http_url(source)) {
    std::error_code ignored;
    if (!fs::is_directory(source, ignored)) return read_checkpoint(source);
    const fs::path weights = fs::path(source) / "model.safetensors";
    throw Error(ExitCode::bad_data, source, ": is not the folder of one run; name a run's folder, or a checkpoint",
                path_exists(weights) ? cat(" such as ", weights) : "");
  }

  const ScratchFile folder(scratch_folder / (".download-" + hex(std::random_device{}())));
  const fs::path copy = folder.path() / ".first";
  const DownloadOptions options{.chunk_size = chunk_size, .progress_bar = progress_bar};
  if (object_store) {
    const auto store = object_store->connect(options.retries);
    const std::string name = store->exists(source) ? source : store->read_link(source).value_or(source);
    const auto fetch_object = [&](const std::string& object, const fs::path& to) {
      if (store->download(object, to, options)) return;
      throw Error(ExitCode::bad_data, store->address_of(object), ": no such object; check load_path and the container");
    };
    fetch_object(name, copy);
    fetch_shards(copy, [&](const std::string& shard, const fs::path& to) {
      fetch_object(fs::path(name).replace_filename(shard), to);
    });
  } else {
    download(source, copy, options);
    fetch_shards(copy, [&](const std::string& shard, const fs::path& to) {
      download(address_beside(source, shard), to, options);
    });
  }
  return read_checkpoint(copy, shown_path());
}

}  // namespace trainctl
