#include "data/table/table_targets.h"

#include <ATen/ops/empty.h>

#include <algorithm>
#include <numeric>

#include "data/class_order.h"
#include "data/table/moments.h"
#include "data/wanted_targets.h"
#include "io/tabular/name_index.h"
#include "kernels/cpu/threads.h"

namespace trainctl {
namespace {

std::vector<std::string> class_names(const TableRows& rows, std::size_t part) {
  std::vector<std::string> names = rows.class_keys(part).keys;
  std::ranges::sort(names, comes_before);
  for (std::string& name : names) {
    if (read_number(name).is_number()) continue;
    const auto& spellings =
        rows.classes(part)[static_cast<std::size_t>(rows.class_keys(part).codes.at(name))].spellings;
    name = std::ranges::max_element(spellings, {}, [](const auto& spelling) { return spelling.second; })->first;
  }
  return names;
}

TargetInfo fit_classes(const TableRows& rows, std::size_t part, const ModelNeeds& needs) {
  const bool is_named = rows.plan().has_named_targets;
  TargetInfo target{.names = classes_for_model(class_names(rows, part), is_named ? ModelNeeds() : needs),
                    .columns = {rows.plan().targets[part].name}};
  target.num_classes = std::ssize(target.names);
  if (target.num_classes == 1) {
    throw BadKey("target", target.column(), " is ", in_quotes(target.names[0]),
                 " in every row, so there is nothing to learn; choose another column");
  }
  if (is_named && target.num_classes == 2) {
    const std::string key = CellRules::category({target.names[1]}, rows.plan().targets[part].notation);
    const auto second = static_cast<std::size_t>(rows.class_keys(part).codes.at(key));
    std::int64_t count = 0;
    for (const auto& [spelling, times] : rows.classes(part)[second].spellings) count += times;
    note_positive_class(target, rows.size(), count);
  }
  return target;
}

TargetInfo fit_numbers(const TableRows& rows, std::size_t part, std::span<const std::int64_t> indices,
                       const ModelNeeds& needs) {
  const TableColumn& column = rows.plan().targets[part];
  TargetInfo target{.kind = TargetKind::values, .shape = {1}, .transform = column.transform, .columns = {column.name}};
  const WantedTarget* head = head_for(column.name, needs);
  const std::string& output = head != nullptr && !head->output.empty() ? head->output : column.name;
  const bool is_bounded = rows.plan().has_named_targets && NameIndex(needs.bounded_outputs).find(output);
  if (needs.takes_raw_targets || is_bounded) return target;
  const auto transformed = [&](double value) {
    if (column.transform == TargetTransform::identity) return value;
    return column.transform == TargetTransform::log ? std::log(value) : std::log1p(value);
  };
  const double origin = column.transform == TargetTransform::identity ? column.origin.value_or(0) : 0;
  Moments moments;
  for (const std::int64_t index : indices) moments.add(transformed(rows.target(index, part)) - origin);
  target.mean = origin + moments.mean();
  target.stddev = moments.stddev();
  return target;
}

}  // namespace

void fit_targets(const TableRows& rows, std::span<const std::int64_t> indices, const ModelNeeds& needs,
                 DataInfo& info) {
  TableInfo table = info.table ? *info.table : TableInfo();
  table.targets.clear();
  std::vector<TargetInfo> parts;
  for (const TableColumn& column : rows.plan().targets) {
    table.targets.push_back(column.notation);
    if (column.reader) {
      parts.push_back(column.reader->fit(needs));
    } else if (column.type == ColumnType::category) {
      parts.push_back(fit_classes(rows, parts.size(), needs));
    } else {
      parts.push_back(fit_numbers(rows, parts.size(), indices, needs));
    }
  }
  info.table = std::make_shared<TableInfo>(std::move(table));
  info.target = rows.plan().has_named_targets ? named_targets(std::move(parts)) : parts.at(0);
}

TableTargets::TableTargets(const TableRows& rows, const TargetInfo& target)
    : rows_(rows), target_(target), parts_(rows.plan().targets.size()) {
  for (std::size_t part = 0; part < parts_.size(); ++part) {
    if (rows.plan().targets[part].reader) {
      parts_[part].encode = bound_reader(part);
    } else {
      parts_[part].labels = numbered_classes(part);
    }
  }
  const std::vector<float>& weights = rows.weights();
  if (weights.empty()) return;
  mean_weight_ = std::accumulate(weights.begin(), weights.end(), 0.0) / static_cast<double>(weights.size());
}

/// Every key is tried now, so that none fails in mid-run.
TargetReader::Encoder TableTargets::bound_reader(std::size_t part) const {
  TargetReader::Encoder encode = rows_.plan().targets[part].reader->encoder(target_.each()[part]);
  const std::vector<std::string>& keys = rows_.class_keys(part).keys;
  for (std::size_t code = 0; code < keys.size(); ++code) {
    try {
      encode(std::array<std::string_view, 1>{keys[code]});
    } catch (const BadValue& error) {
      throw Error(ExitCode::bad_data, rows_.classes(part)[code].first_place, ": ", error.what());
    }
  }
  return encode;
}

std::vector<std::int64_t> TableTargets::numbered_classes(std::size_t part) const {
  const TableColumn& column = rows_.plan().targets[part];
  const TargetInfo& target = target_.each()[part];
  std::unordered_map<std::string, std::int64_t> known;
  for (std::int64_t label = 0; label < target.num_classes; ++label) {
    known[CellRules::category({target.name_of(label)}, column.notation)] = label;
  }
  std::vector<std::int64_t> labels;
  for (const std::string& key : rows_.class_keys(part).keys) {
    if (!known.contains(key)) {
      const TableRows::Class& stranger = rows_.classes(part)[labels.size()];
      throw Error(ExitCode::bad_data, stranger.first_place, ": column ", column.name, ": ",
                  in_quotes(stranger.spellings.begin()->first), " is none of the model's classes (",
                  few_of(target.names), "); correct it, or train a new head with load_ignore_keys");
    }
    labels.push_back(known.at(key));
  }
  return labels;
}

std::int64_t TableTargets::label(std::size_t part, std::int64_t index) const {
  if (part >= parts_.size()) return 0;
  const auto& [encode, labels] = parts_[part];
  if (encode) return static_cast<std::int64_t>(rows_.target(index, part));
  return labels.empty() ? 0 : labels[static_cast<std::size_t>(rows_.target(index, part))];
}

std::size_t TableTargets::stratified_part() const {
  const auto found = std::ranges::find_if(parts_, [](const Part& part) { return !part.labels.empty(); });
  return found == parts_.end() ? 0 : static_cast<std::size_t>(found - parts_.begin());
}

Tensor TableTargets::gather_part(std::size_t part, std::span<const std::int64_t> indices) const {
  const TargetInfo& target = target_.each()[part];
  if (parts_[part].encode) {
    std::vector<std::string_view> keys;
    keys.reserve(indices.size());
    for (const std::int64_t index : indices) {
      keys.emplace_back(rows_.class_keys(part).keys[static_cast<std::size_t>(rows_.target(index, part))]);
    }
    return parts_[part].encode(keys);
  }
  if (target.has_classes()) {
    Tensor labels = at::empty({std::ssize(indices)}, at::kLong);
    std::ranges::transform(indices, labels.data_ptr<std::int64_t>(),
                           [&](std::int64_t index) { return label(part, index); });
    return labels;
  }
  Tensor values = kernels::empty_floats({std::ssize(indices), 1});
  std::ranges::transform(indices, kernels::floats(values), [&](std::int64_t index) {
    const double value = rows_.target(index, part);
    const bool is_standardised = target.transform == TargetTransform::identity;
    return static_cast<float>(is_standardised ? (value - target.mean) / target.stddev : value);
  });
  return values;
}

void TableTargets::gather(std::span<const std::int64_t> indices, Batch& batch) const {
  for (std::size_t part = 0; part < parts_.size(); ++part) {
    (target_.is_named() ? batch.side[target_.parts[part].side_name()] : batch.targets) = gather_part(part, indices);
  }
  if (rows_.weights().empty()) return;
  const Tensor& weights = batch.side[sample_weights] = kernels::empty_floats({std::ssize(indices)});
  std::ranges::transform(indices, kernels::floats(weights), [&](std::int64_t index) {
    return static_cast<float>(rows_.weights()[static_cast<std::size_t>(index)] / mean_weight_);
  });
}

}  // namespace trainctl
