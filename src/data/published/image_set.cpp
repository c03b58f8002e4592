#include "data/published/image_set.h"

#include "base/log.h"
#include "config/checker.h"
#include "data/arrays/synthetic.h"
#include "remote/confinement.h"
#include "remote/http.h"

namespace trainctl {

void StandardSet::describe(Fields& f) {
  PublishedData::describe(f);
  synthetic.describe(f);
}

void StandardSet::resolve(Checker& check) { synthetic.resolve(check, true); }

DatasetPtr StandardSet::open(const Opening& opening) const {
  const bool train = is_train.value_or(true);
  if (!synthetic.is_used) return open_files(opening);
  const DataInfo real = published_info();
  return make_synthetic({.info = real.target.is_dense() ? real
                                                        : DataInfo{.input_shape = real.input_shape,
                                                                   .target = {.num_classes = real.target.num_classes}},
                         .size = published_size(train),
                         .unique_samples = std::min(synthetic.unique_samples, published_size(train)),
                         .is_train = train,
                         .channels_last = synthetic.format == SyntheticFormat::channels_last});
}

void ImageSet::describe(Fields& f) {
  StandardSet::describe(f);
  f("download", download, "Fetch the files if they are missing, and verify their checksums.");
  f("mirror", mirror, "The address of a folder to download from, in place of the data set's home.");
}

void ImageSet::resolve(Checker& check) {
  StandardSet::resolve(check);
  if (mirror && !is_http_url(*mirror)) {
    check.fail("mirror", "is not an http or https address; for a local folder, set datadir");
  }
  if (mirror && without_credentials(*mirror) != *mirror) {
    check.fail(
        "mirror",
        "has a password or a query, which would be stored with the run; download the files yourself and set datadir");
  }
}

DatasetPtr ImageSet::open_files(const Opening& opening) const {
  return read(opening.datadir.value_or(cache_folder() / "datasets"), is_train.value_or(true));
}

void ImageSet::fetch(const fs::path& target, std::string_view home, std::span<const std::string_view> md5s) const {
  require_unconfined(target);
  if (!download) {
    throw Error(ExitCode::bad_data, target,
                ": no such file; set datadir to the folder that has the data, or set download: true");
  }
  const std::string base = mirror.value_or(std::string(home));
  const std::string url = cat(base, base.ends_with('/') ? "" : "/", target.filename());
  log::info("downloading ", url, " to ", target.parent_path());
  try {
    trainctl::download(url, target, {}, md5s);
  } catch (const TransientFailure& failure) {
    throw Error(ExitCode::environment, failure.what(),
                "; check the network, set mirror, or set datadir to a folder that has ", target.filename());
  }
}

}  // namespace trainctl
