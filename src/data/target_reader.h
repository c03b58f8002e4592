#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/batch.h"
#include "core/model_needs.h"
#include "data/table/cell_rules.h"
#include "io/tabular/row_source.h"

namespace trainctl {

/// A table that is being opened, as an objective is shown it.
struct TargetRequest {
  RowSource& rows;                   ///< Whoever reads them rewinds.
  std::vector<std::string> columns;  ///< As `target` names them.
  const CellRules& rules;
  std::optional<bool> case_sensitive;
  /// The targets that a model has been trained on. Null when they are still to be fitted.
  const TargetInfo* fitted = nullptr;
  /// Whether the objective is decided. Otherwise it takes only columns that can mean nothing else.
  bool is_named = false;
  /// For `init`, whose guesses stand in the recipe: it may also take columns that are likely its own.
  bool may_guess = false;
};

/// Reads targets that are neither one class nor one number from a table's cells. The table keeps a key for each row,
/// and tells its samples apart, splits them and gathers them by that.
class TargetReader {
 public:
  using Encoder = std::function<Tensor(std::span<const std::string_view> keys)>;

  virtual ~TargetReader() = default;

  /// Those that it reads, which are then no inputs.
  virtual std::vector<std::size_t> columns() const = 0;
  /// Equal for rows with equal targets, in any file. Nothing for a row without targets.
  virtual std::optional<std::string> key_of(const RowSource& row) const = 0;
  virtual TargetInfo fit(const ModelNeeds& needs) const = 0;
  /// It makes a batch's targets, and throws BadValue for one that `target` has no place for.
  virtual Encoder encoder(const TargetInfo& target) const = 0;
};

}  // namespace trainctl
