#pragma once

#include "base/files.h"
#include "config/arguments.h"
#include "data/dataset_hparams.h"

namespace trainctl {

/// A commented recipe that trains on a table, text, a folder of images or arrays. `overrides` set the data's keys.
std::string draft_recipe(const fs::path& data, const std::vector<Override>& overrides);

/// What differs between the kinds of data.
struct Draft {
  std::string about;     ///< One line.
  std::string data;      ///< YAML under the data set's name, after its path.
  std::string model;     ///< YAML under `model`.
  std::string val_data;  ///< YAML under `val_dataset`. Empty to hold samples out.
  std::string training;  ///< YAML for all the rest. Empty to train a small model from nothing.
  std::int64_t samples = 0;
  std::optional<double> held_out;
  std::int64_t largest_batch = 512;
  TargetInfo target;
};

struct ChatCorpus;
struct ImageFolder;
struct TableData;
struct TextData;
class RowSource;

/// They fill in the keys that they choose.
Draft draft_for_table(TableData& table);
Draft draft_for_images(ImageFolder& folder);
Draft draft_for_text(TextData& text);
Draft draft_for_chats(TextData& text, const ChatCorpus& chats);

/// How data is opened for a draft, which may guess at its objective.
Opening drafting();
/// Whether it is text for a language model, and neither a table nor images.
bool holds_text(const fs::path& path);
/// Whether a file of records has conversations, or prompts with answers that are no mere labels.
bool holds_chats(const fs::path& file);

/// The column that is named as targets usually are, if there is one.
std::optional<std::string> usual_target(const RowSource& rows);

/// YAML for an MLP, and for a convolutional network over images with sides of this many pixels.
std::string mlp_yaml(const TargetInfo& target);
std::string convolutional_yaml(std::int64_t side);

inline constexpr std::string_view transformer_closing_yaml =
    "grad_clip_norm: 1\nprecision: fp32\nseed: 17\noutput_dir: runs\n";

}  // namespace trainctl
