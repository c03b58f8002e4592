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
  std::optional<bool> has_header;
  bool finds_first_row = false;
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
  /// Under `finds_first_row`, for a table of text that has a row.
  std::optional<std::int64_t> first_row_line;
};

bool is_read_as_table(const std::filesystem::path& input, const DataInfo& info, const FeedSettings& settings);

/// What `first_row_line` is to hold. It leaves `rows` at their start.
std::optional<std::int64_t> find_first_row(RowSource& rows, const FeedSettings& settings);

/// `trained_on` and `info` describe the model's training data.
std::unique_ptr<Feed> open_feed(const std::filesystem::path& input, const DatasetHparams& trained_on,
                                const DataInfo& info, const FeedSettings& settings);

}  // namespace trainctl
