#pragma once

#include "data/table/table.h"
#include "io/tabular/dates.h"
#include "io/tabular/prediction_writer.h"

namespace trainctl {

/// What the command line can say about an input to predict from. Those left out are the training data's.
struct FeedSettings {
  std::optional<std::string> id;
  std::vector<std::string> text_columns;
  std::optional<std::string> prompt_name;
  std::optional<DecimalMark> decimal;
  std::optional<DateOrder> date_order;
  std::optional<std::string> delimiter;
  std::optional<std::string> encoding;
  std::optional<std::string> sheet;
  std::vector<std::string> missing;  ///< Besides the training data's.
  bool pad_rows = false;
  bool skip_bad = false;
  bool pads_to_longest = false;  ///< Whether the model takes text of any length.
  // For the portions of a pipe.
  std::optional<bool> has_columns;
  std::int64_t answered_lines = 0;  ///< The rows in a table's first lines only show how it is written.
};

/// Samples without targets, in the input's order and in portions that fit in memory.
class Feed {
 public:
  virtual ~Feed() = default;

  /// The name of what `next` identifies samples by. Empty if there is nothing.
  virtual std::string id_column() const = 0;

  /// Null after the last portion. It replaces `ids`.
  virtual DatasetPtr next(std::vector<std::string>& ids) = 0;

  CocoIds coco_ids;  ///< Those of an input in COCO's format.
};

/// Whether an input that has no telling name, and starts with this line, is read as a table.
bool starts_table(std::string_view first_line, const DataInfo& info, const FeedSettings& settings);

/// Moves `rows` from their start to the last row in `answered_lines`.
void skip_answered_rows(RowSource& rows, const FeedSettings& settings);

/// `trained_on` and `info` describe the model's training data.
std::unique_ptr<Feed> open_feed(const std::filesystem::path& input, const DatasetHparams& trained_on,
                                const DataInfo& info, const FeedSettings& settings);

}  // namespace trainctl
