#pragma once

#include <functional>

#include "core/data_info.h"

namespace trainctl {

class TargetReader;
struct TargetRequest;

/// Gives null for a table's usual targets: one column of classes or numbers.
using TargetReaderFactory = std::function<std::shared_ptr<const TargetReader>(const TargetRequest&)>;

/// The target of one of several heads.
struct WantedTarget {
  std::string name;
  std::optional<TargetKind> kind;  ///< Left out, the data decides.
  TargetReaderFactory reader;
  std::string output;  ///< Of the model. Empty for the one with the target's name.
};

/// A parameter of an exported model's `forward`.
struct WantedInput {
  std::string name;
  bool is_target = false;  ///< By its role.
  bool is_optional = false;
  bool is_integer = false;
  bool is_one_value = false;  ///< Only then can a column be meant.
};

/// What a model and its objective tell their data before either is built. The data's own keys win.
struct ModelNeeds {
  /// What the objective learns. Left out, the data decides.
  std::optional<TargetKind> targets;
  TargetReaderFactory target_reader;
  /// Whether the objective takes any number of targets, none too. Only then do the model's inputs go by name.
  bool takes_named_targets = false;
  std::vector<WantedTarget> heads;
  std::vector<WantedInput> inputs;

  /// Whether it embeds a table's categories, and so takes each as its number.
  bool takes_category_codes = false;

  bool wants_pairs = false;  ///< Of a query and a passage.

  /// Set by a model that is made for text. It takes any length.
  bool is_for_text = false;
  /// What running text is to give.
  TargetKind token_targets = TargetKind::next_tokens;
  std::int64_t positions = 0;   ///< The most tokens that it takes; 0 for no limit.
  std::int64_t vocabulary = 0;  ///< 0 if it takes the data's.
  std::string tokenizer;
  /// Whether it is of use at all those positions, whatever the length that it is trained on.
  bool takes_all_positions = false;
  std::int64_t usual_length = 0;  ///< For data that names none; 0 for `positions`.

  /// Reads how it makes a text into a vector, with the recipe's changes. Empty for a model that cannot.
  std::function<SentenceModel(const SentenceKeys&)> sentence_model;
  SentenceKeys sentence_keys;

  /// How images were prepared for its pretrained weights.
  std::optional<DataInfo> images;
  bool has_fixed_shapes = false;

  /// The labels of a head that is trained already, in the order of its outputs.
  std::vector<std::string> head_classes;
  std::vector<std::string> head_tags;  ///< The same for a head that tags words.
  /// Whether regression targets reach it in their own units, not standardised.
  bool takes_raw_targets = false;
  std::vector<std::string> bounded_outputs;  ///< Their targets do so in any case.

  bool pads_to_longest() const { return is_for_text && !has_fixed_shapes; }
};

}  // namespace trainctl
