#include "checkpoint/load_settings.h"

#include <random>

#include "config/checker.h"
#include "io/http.h"

namespace trainctl {
namespace {

std::string filled(const std::optional<NameTemplate>& path) {
  constexpr std::int64_t first = 0;
  return path ? path->fill({{"rank", first}, {"local_rank", first}, {"node_rank", first}}) : "";
}

}  // namespace

void LoadSettings::describe(Fields& f) {
  f("load_path", path,
    "Start a new run from this checkpoint or these weights: a file, an http(s) address, or a name in "
    "load_object_store.");
  f("load_object_store", object_store, "The object store that load_path is in.", {.optional = true});
  f("load_weights_only", weights_only, "Take only the weights, and start the clock and the optimizer afresh.");
  f("load_strict_model_weights", strict_model_weights, "Missing or extra weights are an error, not a warning.");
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
    const fs::path inner = fs::path(source) / "checkpoints";
    throw Error(ExitCode::bad_data, source, ": is a folder; name a checkpoint, such as ",
                (path_exists(inner) ? inner : fs::path(source)) / "latest-rank0");
  }

  const ScratchFile copy(scratch_folder / (".download-" + hex(std::random_device{}())));
  const DownloadOptions options{.chunk_size = chunk_size, .progress_bar = progress_bar};
  if (object_store) {
    const auto store = object_store->connect(options.retries);
    const std::string name = store->exists(source) ? source : store->read_link(source).value_or(source);
    if (!store->download(name, copy.path(), options)) {
      throw Error(ExitCode::bad_data, store->address_of(name), ": no such object; check load_path and the container");
    }
  } else {
    download(source, copy.path(), options);
  }
  return read_checkpoint(copy.path(), shown_path());
}

}  // namespace trainctl
