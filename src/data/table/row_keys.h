#pragma once

#include <span>

#include "core/data_identity.h"
#include "data/table/table_plan.h"

namespace trainctl {

/// Makes the keys that tell a table's rows wherever they stand.
class RowKeys {
 public:
  explicit RowKeys(const std::vector<TableColumn>& inputs);

  /// An input of a row: a number, or a category's hash.
  struct Value {
    double number = 0;
    std::optional<std::uint64_t> category;
  };

  /// `digits` gets a hash of what the key leaves out.
  SampleKey key_of(std::span<const Value> values, std::span<const std::string> texts, std::uint64_t& digits) const;

 private:
  /// The inputs by name, so that keys do not depend on the order of the columns. Parts of dates add nothing.
  std::vector<std::size_t> order_;
};

/// The key of a sample that consists of these texts.
SampleKey key_of_texts(std::span<const std::string> texts);

/// Rounded to float32, so that a file which is saved again with other last digits has the same samples.
std::uint64_t rounded_bits(double value);

}  // namespace trainctl
