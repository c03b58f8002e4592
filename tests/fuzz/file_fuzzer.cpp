#include <archive.h>
#include <archive_entry.h>

#include <fstream>

#include "base/mapped_file.h"
#include "checkpoint/checkpoint.h"
#include "core/dataset.h"
#include "data/annotations/box_annotations.h"
#include "data/image/image_transform.h"
#include "data/table/table.h"
#include "data/tagged/tagged_text.h"
#include "io/files/pipe_portions.h"
#include "io/images/mask.h"
#include "io/tensors/array_file.h"
#include "io/tensors/idx.h"
#include "io/tensors/pickle.h"
#include "io/tensors/torch_file.h"
#include "io/torch_export/exported_graph.h"
#include "nn/exported/exported_network.h"
#include "report/confusion_view.h"
#include "report/curves.h"
#include "report/plot_view.h"
#include "text/tokenizer/tokenizer.h"

namespace trainctl {
namespace {

/// A zip archive of `name, contents, name, contents...`, so that its checksums do not hide what lies behind them.
std::string zipped(std::string_view listing) {
  const std::vector<std::string> parts = split(listing, "<|>");
  std::string bytes((listing.size() * 100) + 20'000, 0);
  std::size_t used = 0;
  archive* writer = archive_write_new();
  archive_write_set_format_zip(writer);
  archive_write_zip_set_compression_store(writer);
  archive_write_set_bytes_in_last_block(writer, 1);
  archive_write_open_memory(writer, bytes.data(), bytes.size(), &used);
  for (std::size_t i = 0; i + 1 < parts.size(); i += 2) {
    archive_entry* entry = archive_entry_new();
    archive_entry_set_pathname(entry, parts[i].c_str());
    archive_entry_set_filetype(entry, AE_IFREG);
    archive_entry_set_size(entry, std::ssize(parts[i + 1]));
    if (archive_write_header(writer, entry) == ARCHIVE_OK) {
      archive_write_data(writer, parts[i + 1].data(), parts[i + 1].size());
    }
    archive_entry_free(entry);
  }
  archive_write_free(writer);
  return bytes.substr(0, used);
}

fs::path as_file(std::string_view bytes) {
  std::ofstream("input", std::ios::binary) << bytes;
  return "input";
}

void read_image(std::string_view bytes) {
  const EncodedImage image(bytes);
  if (image.width() * image.height() > 1'000'000) return;
  const DataInfo info{.input_shape = {3, 5, 7},
                      .background = bytes.size() % 2 == 0 ? std::optional(255) : std::nullopt};
  std::vector<float> sample(105);
  transform_image(bytes, info, {}, std::nullopt, sample.data());
  transform_image(bytes, info, {.random_crop = 0.01}, RandomKey(std::ssize(bytes)), sample.data());
}

void read_mask(std::string_view bytes) {
  // A BMP's size is bounded by its bytes.
  if (!is_bmp(bytes)) {
    const EncodedImage image(bytes);
    if (image.width() * image.height() > 1'000'000) return;
  }
  const StoredMask mask = decode_mask(bytes);
  if (decode_mask(encode_mask_png(mask)).values != mask.values) std::abort();
}

/// The bytes are the file `name` of a data set with one image.
void read_boxes(const fs::path& name, std::string_view bytes) {
  const ScratchFile folder("boxes");
  make_folder(folder.path());
  const StoredMask blank{.width = 40, .height = 24, .values = std::vector<std::uint32_t>(960)};
  std::ofstream(folder.path() / "a.png", std::ios::binary) << encode_mask_png(blank);
  std::ofstream(folder.path() / name, std::ios::binary) << bytes;
  const std::optional<BoxLayout> layout = find_box_layout(folder.path());
  if (!layout) return;
  const BoxAnnotations read = read_box_annotations(layout->training);
  for (const AnnotatedBox& box : read.images[0].boxes) {
    const bool is_inside = box.box.left >= 0 && box.box.top >= 0 && box.box.right <= 40 && box.box.bottom <= 24;
    if (!is_inside || box.box.area() <= 0 || box.label < 0 || box.label >= std::ssize(read.classes)) std::abort();
  }
}

void read_arrays(std::string_view bytes) {
  const ArrayFile file(as_file(bytes));
  for (const std::string& name : file.names()) {
    const ArrayView array = file.array(name);
    const auto count = static_cast<std::size_t>(StoredTensor{.shape = array.shape}.numel());
    if (array.bytes.size() != count * element_size(array.dtype)) std::abort();
  }
}

void read_table(std::string_view bytes) {
  TableData table;
  table.path = as_file(bytes);
  table.target = ColumnNames{{"y"}};
  table.open({})->gather(std::vector<std::int64_t>{0}, std::nullopt);
}

void read_tagged_text(std::string_view bytes, TaggedFormat format) {
  TaggedText text;
  text.path = as_file(bytes);
  text.format = format;
  text.seq_len = 8;
  const DatasetPtr windows = text.open({});
  windows->gather(std::vector<std::int64_t>{0, windows->size() - 1}, std::nullopt);
}

void read_tokenizer(std::string_view bytes) {
  const Tokenizer tokenizer({{"tokenizer.json", std::string(bytes)}}, "input");
  const TokenIds ids = tokenizer.encode("<s>Ab ab's 12, É\u4e2d \n");
  for (const TokenId id : tokenizer.frame({ids, ids}, 1000).ids) {
    if (id < 0 || id >= tokenizer.size()) std::abort();
  }
}

/// However a pipe is cut, its portions add up to what was sent.
void read_pipe(std::string_view bytes) {
  struct Gathered final : ByteSink {
    void write(std::string_view more) override { bytes += more; }
    std::string bytes;
  } gathered;
  PipePortions pipe(as_file(bytes), PipePortions::Records::lines);
  pipe.first_line();
  if (bytes.size() % 2 == 0) pipe.expect_rows();
  while (pipe.has_next()) pipe.write_next(gathered);
  if (gathered.bytes != bytes) std::abort();
}

void read_as(char reader, std::string_view bytes) {
  switch (reader) {
    case 'a': read_arrays(bytes); break;
    case 'c': read_checkpoint(as_file(bytes)); break;
    case 'e': ExportedNetwork(read_pt2(zipped(bytes), "input"), {}, {}); break;
    case 'f': read_pipe(bytes); break;
    case 'g': plot_views(as_file(bytes)); break;
    case 'h': confusion_views(as_file(bytes), 2); break;
    case 'i': read_image(bytes); break;
    case 'k': read_tokenizer(bytes); break;
    case 'l': read_curves(as_file(bytes), false, 2); break;
    case 'm': read_mask(bytes); break;
    case 'n': read_tagged_text(bytes, TaggedFormat::conll); break;
    case 'o': read_boxes("a.json", bytes); break;
    case 'p': numpy_bytes(Pickle(bytes).root()); break;
    case 's': read_tagged_text(bytes, TaggedFormat::records); break;
    case 't': read_table(bytes); break;
    case 'v': read_boxes("a.xml", bytes); break;
    case 'w': read_torch_weights(bytes, "input"); break;
    case 'x': read_idx(as_file(bytes), 2); break;
    case 'y': read_boxes("a.txt", bytes); break;
    case 'z': read_torch_weights(zipped(bytes), "input"); break;
    default: break;
  }
}

}  // namespace
}  // namespace trainctl

/// The first byte picks a reader, and the rest is its file. It must be read, or refused with the reader's own error.
// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  if (size == 0) return -1;
  try {
    trainctl::read_as(data[0], {data + 1, size - 1});
  } catch (const trainctl::Error&) {
    return 0;
  } catch (const trainctl::BadImage&) {
    return 0;
  } catch (const trainctl::BadPickle&) {
    return 0;
  }
  return 0;
}
