#pragma once

#include "base/files.h"
#include "config/arguments.h"
#include "data/dataset_hparams.h"

namespace trainctl {

/// A commented recipe that trains on a table, text, a folder of images or arrays. `overrides` set the data's keys,
/// or an `objective`.
std::string draft_recipe(const fs::path& data, std::vector<Override> overrides);

/// What differs between the kinds of data.
struct Draft {
  std::string about;     ///< A sentence without its full stop.
  std::string data;      ///< YAML under the data set's name, after its path.
  std::string model;     ///< YAML under `model`.
  std::string val_data;  ///< YAML under `val_dataset`. Empty to hold samples out.
  std::string training;  ///< YAML for all the rest. Empty to train a small model from nothing.
  std::int64_t samples = 0;
  std::optional<double> held_out;
  TargetInfo target;
};

struct BoxFolder;
struct ChatCorpus;
struct ImageFolder;
struct MaskFolder;
struct TableData;
struct TaggedText;
struct TextData;
class RowSource;

/// They fill in the keys that they choose.
Draft draft_for_table(TableData& table);
Draft draft_for_images(ImageFolder& folder);
Draft draft_for_masks(MaskFolder& folder);
Draft draft_for_boxes(BoxFolder& folder);
Draft draft_for_text(TextData& text);
Draft draft_for_chats(TextData& text, const ChatCorpus& chats);
Draft draft_for_entities(TaggedText& text);
Draft draft_for_embeddings(TableData& table);
Draft draft_for_reranker(TableData& table);

/// How data is opened for a draft, which may guess at its objective.
Opening drafting();
/// Whether it is text for a language model, and neither a table nor images.
bool holds_text(const fs::path& path);
/// Whether a file of records has conversations, or prompts with answers that are no mere labels.
bool holds_chats(const fs::path& file);

/// `embedding` or `reranking`, for a table whose columns are named as those of a search are. Otherwise empty.
std::string objective_of_pairs(const fs::path& file);

/// The columns that hold sentences, apart from the target. It rewinds.
std::vector<std::string> sentence_columns(RowSource& rows, const TableData& table);
/// A column named as targets usually are; or else the last or the first, whichever is complete.
std::string guess_target(RowSource& rows, const TableData& table);
/// The column that is named as targets usually are, if there is one.
std::optional<std::string> usual_target(const RowSource& rows);

/// A few, in quotes, so that no name can end the comment that it is in.
std::string quoted_classes(const TargetInfo& target);

std::string_view best_metric_for(const TargetInfo& target);
/// Comments under a model's name, with the keys of the loss that suit this target.
std::string loss_hints_yaml(const TargetInfo& target);

std::string mlp_yaml(const TargetInfo& target);

/// Those that are not held out, and at least 1.
std::int64_t training_samples(const Draft& draft);
/// A power of 2 that grows with the square root of their number.
std::int64_t batch_size_for(std::int64_t samples, std::int64_t largest);

std::string small_model_closing_yaml(const TargetInfo& target);
inline constexpr std::string_view transformer_closing_yaml =
    "grad_clip_norm: 1\nprecision: fp32\nseed: 17\noutput_dir: runs\n";

}  // namespace trainctl
