#include "data/image/image_labels.h"

#include <set>
#include <unordered_map>

#include "base/error.h"
#include "base/log.h"
#include "data/image/image_listing.h"
#include "data/table/table_dataset.h"
#include "data/wanted_targets.h"

namespace trainctl {
namespace {

/// Finds an image by any ending of its path, with or without its extension.
class ImageIndex {
 public:
  explicit ImageIndex(const fs::path& root) : root_(root), files_(list_images(root)) {
    for (std::size_t index = 0; index < files_.size(); ++index) {
      const std::string path = fs::absolute(files_[index]).lexically_normal();
      const std::size_t stem_end = path.size() - fs::path(path).extension().native().size();
      add(path, index);
      for (std::size_t slash = 0; slash != std::string::npos; slash = path.find('/', slash + 1)) {
        add(path.substr(slash + 1), index);
        add(path.substr(slash + 1, stem_end - slash - 1), index);
      }
    }
  }

  std::size_t size() const { return files_.size(); }
  bool has(const std::string& name) const { return positions_.contains(normalised(name)); }

  const std::string& file_named(const std::string& name, const fs::path& table) const {
    // A whole path from the root wins over the endings of longer ones.
    auto found = positions_.find(normalised(fs::absolute(root_ / normalised(name))));
    if (found == positions_.end()) found = positions_.find(normalised(name));
    if (found == positions_.end()) {
      throw Error(ExitCode::bad_data, table, ": ", in_quotes(name), " is no image in ", root_,
                  "; add the file, or remove its row");
    }
    if (found->second == ambiguous) {
      throw Error(ExitCode::bad_data, table, ": ", in_quotes(name), " fits several images in ", root_,
                  "; write each with its subfolder and its ending");
    }
    return files_[found->second];
  }

 private:
  static constexpr std::size_t ambiguous = -1;

  static std::string normalised(const std::string& name) {
    return fs::path(replace_all(name, "\\", "/")).lexically_normal();
  }

  void add(const std::string& name, std::size_t index) {
    const auto entry = positions_.try_emplace(name, index).first;
    if (entry->second != index) entry->second = ambiguous;
  }

  fs::path root_;
  std::vector<std::string> files_;
  std::unordered_map<std::string, std::size_t> positions_;
};

/// The one that names the most different images in the first rows. It rewinds.
std::size_t column_of_files(RowSource& rows, const ImageIndex& images, const fs::path& root) {
  constexpr int rows_looked_at = 200;
  std::vector<std::set<std::string>> named(rows.columns().size());
  for (int row = 0; row < rows_looked_at && rows.next(); ++row) {
    for (std::size_t column = 0; column < named.size(); ++column) {
      if (std::string name = rows.cells()[column].str(); images.has(name)) named[column].insert(std::move(name));
    }
  }
  rows.rewind();
  const auto count_of = [](const std::set<std::string>& names) { return names.size(); };
  const auto most = std::ranges::max_element(named, {}, count_of);
  if (most == named.end() || most->empty()) {
    throw BadKey("labels", "none of its columns (", few_of(rows.columns()), ") names images in ", root,
                 "; check `path`");
  }
  const auto column = static_cast<std::size_t>(most - named.begin());
  // Files such as 7.jpg are named by a column of row numbers too.
  if (std::ranges::count(named, most->size(), count_of) > 1) {
    throw BadKey("file_column", "missing; several of the columns ", few_of(rows.columns()),
                 " could name the images, so name one");
  }
  return column;
}

std::string only_other_column(const RowSource& rows, std::size_t files) {
  std::vector<std::string> others = rows.columns();
  others.erase(others.begin() + static_cast<std::ptrdiff_t>(files));
  if (others.size() == 1) return others[0];
  throw BadKey("target", "missing; name the column to predict, or several, among ", few_of(others, 12));
}

/// Images have no `task`.
TablePlan plan_labels(RowSource& rows, const TableData& table, const TableUse& use) {
  try {
    return plan_table(rows, table, use);
  } catch (const BadKey& error) {
    if (error.path() != "task") throw;
    throw BadKey("target", "could hold classes or numbers; set objective to classification or regression");
  }
}

}  // namespace

ImageLabels read_image_labels(const ImageFolder& settings, const fs::path& root, const Opening& opening,
                              bool fits_target) {
  const ImageIndex images(root);
  TableData table;
  table.target = settings.target;
  table = table.for_heads(opening.needs);
  const std::unique_ptr<RowSource> source =
      table.open_file(opening.datadir.value_or("") / settings.labels.value(), nullptr);
  const std::size_t files = settings.file_column ? column_named(*source, *settings.file_column, "file_column")
                                                 : column_of_files(*source, images, root);

  // The table is read as labelled text is, with the file's name for the text.
  DataInfo about{.input_shape = {1}, .text = {.columns = {source->columns()[files]}}};
  if (!fits_target) {
    about.target = opening.fitted->target;
    about.table = opening.fitted->table;
  }
  const auto is_column = [&](const WantedInput& input) {
    return input.is_one_value && source->find_column(input.name);
  };
  const bool goes_by_name = opening.needs.takes_named_targets && (!wants_unnamed_target(opening.needs) ||
                                                                  std::ranges::any_of(opening.needs.inputs, is_column));
  if (table.target_columns(&about).empty() && !goes_by_name) table.target = {{only_other_column(*source, files)}};
  const TableUse use{.fitted = &about, .fits_target = fits_target, .split = opening.split, .needs = opening.needs};
  const auto rows = std::make_shared<TableRows>(plan_labels(*source, table, use));
  rows->read(*source);
  rows->report_rows(source->path());

  ImageLabels listed{.table = table_dataset(rows, use, std::nullopt)};
  std::set<std::string_view> seen;
  for (std::int64_t row = 0; row < rows->size(); ++row) {
    const std::string& name = rows->texts(row)[0];
    const std::string& file = images.file_named(name, source->path());
    if (!seen.insert(file).second) {
      throw Error(ExitCode::bad_data, source->path(), ": lists ", name,
                  " twice; give each image one row, with all its labels, as in cat|dog");
    }
    listed.samples.push_back({file, row});
  }
  if (seen.size() < images.size()) {
    log::info(root, ": ", with_commas(static_cast<std::int64_t>(images.size() - seen.size())),
              " of its images have no labels in ", source->path(), ", and are left out");
  }
  return listed;
}

}  // namespace trainctl
