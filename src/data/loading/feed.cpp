#include "data/loading/feed.h"

#include "data/arrays/tensors.h"
#include "data/dense/box_folder.h"
#include "data/dense/boxed_images.h"
#include "data/dense/volume.h"
#include "data/dense/whole_images.h"
#include "data/image/image_files.h"
#include "data/image/image_listing.h"
#include "data/loading/raw_text_feed.h"
#include "data/table/surprises.h"
#include "data/table/table_dataset.h"
#include "data/table/table_text.h"
#include "data/text/text_feed.h"
#include "io/files/text_stream.h"
#include "io/tabular/cell_values.h"
#include "io/tensors/array_file.h"
#include "text/corpus/corpus.h"

namespace trainctl {

namespace {

class TableFeed final : public Feed {
 public:
  TableFeed(std::unique_ptr<RowSource> source, const TableData& table, const DataInfo& info,
            const FeedSettings& settings)
      : pads_to_longest_(settings.pads_to_longest),
        use_{.fitted = &info, .fits_target = false, .has_target = false},
        source_(std::move(source)),
        plan_(plan_table(*source_, table, use_)) {
    skip_answered_rows(*source_, settings);
  }

  std::string id_column() const override { return plan_.id ? plan_.columns[*plan_.id] : ""; }

  DatasetPtr next(std::vector<std::string>& ids) override {
    constexpr std::int64_t cells_at_a_time = 1 << 20;
    ids.clear();
    if (is_done_) return nullptr;
    const auto rows = std::make_shared<TableRows>(plan_);
    const auto width = std::max<std::int64_t>(std::ssize(plan_.columns), 1);
    rows->read(*source_, std::max<std::int64_t>(cells_at_a_time / width / 1024, 1) * 1024, &ids);
    is_done_ = rows->size() == 0;
    if (is_done_) {
      surprises_.report(source_->path());
      return nullptr;
    }
    surprises_.count(*rows, *use_.fitted);
    const DatasetPtr table = table_dataset(rows, use_, std::nullopt);
    return plan_.texts.empty() ? table : with_texts(rows, table, source_->path(), pads_to_longest_);
  }

 private:
  bool pads_to_longest_;
  TableUse use_;
  std::unique_ptr<RowSource> source_;
  TablePlan plan_;
  Surprises surprises_;
  bool is_done_ = false;
};

/// A data set that reads its samples only as they are needed.
class WholeFeed final : public Feed {
 public:
  explicit WholeFeed(DatasetPtr dataset, std::string id_column = "", std::vector<std::string> ids = {})
      : dataset_(std::move(dataset)), id_column_(std::move(id_column)), ids_(std::move(ids)) {}

  std::string id_column() const override { return id_column_; }

  DatasetPtr next(std::vector<std::string>& ids) override {
    ids = std::exchange(ids_, {});
    return std::exchange(dataset_, nullptr);
  }

 private:
  DatasetPtr dataset_;
  std::string id_column_;
  std::vector<std::string> ids_;
};

bool takes_raw_texts(const DataInfo& info) { return info.target.kind == TargetKind::tags || info.text.sentences; }

bool options_name_columns(const DataInfo& info, const FeedSettings& settings) {
  return settings.delimiter || settings.id ||
         (takes_raw_texts(info) ? !settings.text_columns.empty() : info.text.columns.size() > 1);
}

/// For a model of text.
bool has_columns(const fs::path& input, const DataInfo& info, const FeedSettings& settings) {
  if (settings.has_columns) return *settings.has_columns;
  if (is_named_like_records(input) || options_name_columns(info, settings)) return true;
  if (input.has_extension() || info.target.has_tokens() || !fs::is_regular_file(input) || fs::is_empty(input)) {
    return false;
  }
  if (is_typed_table(input)) return true;
  TextStream text(input, settings.encoding);
  text.extend();
  return starts_table(text.window().substr(0, text.window().find('\n')), info, settings);
}

std::pair<TableData, TableFormat> table_settings(const DatasetHparams& trained_on, const DataInfo& info,
                                                 const FeedSettings& settings) {
  const auto* training = dynamic_cast<const TableData*>(&trained_on);
  TableData table;
  if (training != nullptr) table.missing = training->missing;
  table.missing.insert(table.missing.end(), settings.missing.begin(), settings.missing.end());
  table.pad_rows = settings.pad_rows || (training != nullptr && training->pad_rows);
  table.id = settings.id;
  table.decimal = settings.decimal;
  table.date_order = settings.date_order;
  table.delimiter = settings.delimiter;
  table.encoding = settings.encoding;
  table.sheet = settings.sheet;
  TableFormat format = table.format_for(&info);
  format.keeps_empty_rows = true;
  if (training != nullptr) {
    format.code_page = training->encoding;
    format.likely_delimiter = delimiter_named(training->delimiter);
  }
  return {table, format};
}

std::unique_ptr<Feed> open_images(std::vector<std::string> files, const DataInfo& info, bool skips_bad) {
  std::vector<ImageFiles::Sample> samples;
  samples.reserve(files.size());
  for (std::string& file : files) samples.push_back({std::move(file)});
  const auto images = std::make_shared<ImageFiles>(info, std::move(samples));
  if (skips_bad) images->skip_bad_files();
  files.clear();
  for (std::int64_t index = 0; index < images->size(); ++index) files.push_back(images->sample(index).file);
  return std::make_unique<WholeFeed>(info.resize ? unlabelled_whole_images(files, info) : images, "file", files);
}

/// The images that a file of annotations or a list names. Results in COCO's format then have that file's ids.
std::unique_ptr<Feed> open_annotated_images(const fs::path& input, const DataInfo& info, bool skips_bad) {
  const BoxAnnotations read = read_box_annotations(box_source_at(input));
  std::unique_ptr<Feed> feed = open_images(files_of(read.images), info, skips_bad);
  for (const AnnotatedImage& image : read.images) {
    if (image.id) feed->coco_ids.images[image.file] = *image.id;
  }
  for (std::size_t label = 0; label < read.category_ids.size(); ++label) {
    feed->coco_ids.categories.emplace_back(read.classes[label], read.category_ids[label]);
  }
  return feed;
}

std::unique_ptr<Feed> open_volumes(const fs::path& input, const DataInfo& info) {
  const std::vector<std::string> files = fs::is_directory(input) ? list_volumes(input) : std::vector{input.native()};
  return std::make_unique<WholeFeed>(unlabelled_whole_images(files, info), "file", files);
}

}  // namespace

bool starts_table(std::string_view first_line, const DataInfo& info, const FeedSettings& settings) {
  if (info.kind != DataKind::text || info.target.has_tokens()) return info.kind == DataKind::table;
  if (options_name_columns(info, settings) || !settings.text_columns.empty()) return true;
  const std::string line = folded(first_line.substr(0, 1U << 16U));
  const std::string unspaced = replace_all(line, " ", "");
  if (unspaced.starts_with("{\"") || unspaced.starts_with("[{") || unspaced == "{" || unspaced == "[") return true;
  std::string cells = replace_all(std::string(first_line), "\"", "");
  std::ranges::replace_if(cells, [](char sign) { return sign == ';' || sign == '\t' || sign == '|'; }, ',');
  const std::vector<std::string> names = split(cells, ",");
  const auto has_one_of = [&](const std::vector<std::string>& columns) {
    const auto is_same = [](const std::string& one, const std::string& other) { return folded(one) == folded(other); };
    return std::ranges::find_first_of(names, columns, is_same) != names.end();
  };
  if (has_one_of(info.text.columns)) return true;
  // A header that lacks the text's column must not be answered as a text. Prose has a space after its commas.
  const bool is_like_header = names.size() > 1 && cells.find(", ") == std::string::npos;
  return is_like_header && (has_one_of(info.columns) || has_one_of({"id", "text", "sentence", "label"}));
}

void skip_answered_rows(RowSource& rows, const FeedSettings& settings) {
  if (settings.answered_lines == 0) return;
  std::int64_t answered = 0;
  while (rows.next() && rows.position().number <= settings.answered_lines) ++answered;
  for (rows.rewind(); answered > 0; --answered) rows.next();
}

std::unique_ptr<Feed> open_feed(const fs::path& input, const DatasetHparams& trained_on, const DataInfo& info,
                                const FeedSettings& settings) {
  if (!path_exists(input)) throw Error(ExitCode::bad_data, input, ": no such file or folder; check the path");
  const bool is_text = info.kind == DataKind::text;
  const bool is_in_columns = is_text && has_columns(input, info, settings);
  const bool is_table = info.kind == DataKind::table || (is_in_columns && !info.target.has_tokens());
  const bool is_images = info.takes_images() && (info.resize || !holds_arrays(input));
  if (!is_table && (settings.id || settings.decimal || settings.date_order || settings.delimiter || settings.sheet ||
                    settings.pad_rows || !settings.missing.empty() || (settings.encoding && !is_text))) {
    throw Error(ExitCode::bad_recipe,
                "--id, --decimal, --date_order, --delimiter, --encoding, --sheet, --missing and --pad_rows: the model "
                "does not read tables; remove them");
  }
  if (!is_images && settings.skip_bad) throw Error(ExitCode::bad_recipe, "--skip_bad: is for images; remove it");
  if (settings.prompt_name && !info.text.sentences) throw BadKey("prompt", "is for embeddings; remove it");
  if (is_table) {
    const auto [table, format] = table_settings(trained_on, info, settings);
    if (takes_raw_texts(info)) return open_raw_texts(input, format, info, settings);
    return std::make_unique<TableFeed>(open_rows(input, format), table, info, settings);
  }
  if (takes_raw_texts(info)) return open_raw_texts(input, std::nullopt, info, settings);
  if (is_in_columns) {
    throw Error(ExitCode::bad_data, input,
                ": a language model takes plain text, with a sample on each line; save it so");
  }
  if (is_text) return open_lines(input, info, settings);
  if (info.target.kind == TargetKind::boxes && is_among(lower(input.extension().native()), {".json", ".txt"})) {
    return open_annotated_images(input, info, settings.skip_bad);
  }
  if (is_images) {
    return open_images(fs::is_directory(input) ? list_images(input) : std::vector{input.native()}, info,
                       settings.skip_bad);
  }
  if (info.resize) return open_volumes(input, info);
  return std::make_unique<WholeFeed>(open_unlabelled_tensors(input, info));
}

}  // namespace trainctl
