#pragma once

#include <functional>

#include "core/data_info.h"
#include "core/objective.h"
#include "core/target_info.h"

namespace trainctl {

// What objectives write their predictions and exports with.

using ClassNames = std::function<std::string(std::int64_t)>;

/// From probabilities of [samples, targets, classes]: each target's class, its confidence, and on request all classes'.
/// The class is the likeliest, unless `choose` picks it from a target's probabilities.
std::vector<PredictedColumn> class_columns(const Tensor& probabilities, const ClassNames& name_of,
                                           bool with_probabilities,
                                           const std::function<std::int64_t(const double*)>& choose = nullptr);
/// From [samples, values]. Throws if probabilities are asked for.
std::vector<PredictedColumn> value_columns(const Tensor& values, bool with_probabilities, int digits = 9);
/// Of a tensor with one dimension.
PredictedColumn::Numbers numbers_in(const Tensor& values);

/// The tokenizer's config for a library that cuts and pads batches by it: with the data's length, and a padding token.
/// It has no chat template, which CrossEncoder would apply.
Assets batching_tokenizer_config(const DataInfo& data);

/// labels.json, with a name for each of `count` outputs.
Assets labels_file(const TargetInfo& target, std::int64_t count);

}  // namespace trainctl
