#pragma once

#include "config/node.h"
#include "core/data_info.h"
#include "core/objective_factory.h"
#include "remote/repository.h"

namespace trainctl {

/// Whether the repository has a last layer that was trained as that of `python_class`.
bool has_trained_head(Repository& repository, const Node& config, std::string_view python_class,
                      const std::string& output_layer);

/// A name for each of the head's outputs. As in `transformers`, one that the config does not name is `LABEL_n`. Throws
/// BadValue if `id2label` has gaps.
std::vector<std::string> head_labels(const Node& config);

/// Throws BadKey if a head that is kept was trained for something else than telling the data's classes apart.
void require_same_problem(const Node& config, const TargetInfo& target);

/// Whether outputs with these labels stand for the same several targets, or are on the scale of the same transform.
bool has_same_meaning(const std::vector<std::string>& labels, const TargetInfo& target);

/// Writes `id2label`, `label2id` and `problem_type`. `kept` are the labels of a head that goes on being trained.
void name_outputs(Node& config, const TargetInfo& target, const Head& head, const std::vector<std::string>& kept);

}  // namespace trainctl
