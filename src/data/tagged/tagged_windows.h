#pragma once

#include "data/dataset_hparams.h"
#include "data/tagged/tag_alignment.h"
#include "data/text/token_dataset.h"

namespace trainctl {

// A text that is longer than the model's length goes in overlapping windows. Each word is learnt and scored in one of
// them: the one in which it has the most context. Offsets count bytes through all the data's texts, so the words of
// different windows can be put together again.

/// The objective that such data is read for.
inline constexpr std::string_view tagging_objective = "token_classification";

/// Side inputs. The first three are of each token: the TaggedWord that it starts, or else 0 for its number.
inline constexpr const char* word_numbers = "word_numbers";
inline constexpr const char* word_begins = "word_begins";
inline constexpr const char* word_ends = "word_ends";
/// As [samples, entities, 3], each an Entity that starts in the window. Empty ones pad it.
inline constexpr const char* true_entities = "entities";
/// In predictions: the bytes of all the batch's texts, and the offset of each text and of the end.
inline constexpr const char* text_bytes = "text_bytes";
inline constexpr const char* text_offsets = "text_offsets";

/// For texts of that data's length.
TargetInfo tag_targets(std::vector<std::string> names, const DataInfo& texts);

/// Notes in the targets how texts are labelled and cut. What is left out stays as it is noted, or takes its default.
/// Throws BadKey for a stride that does not suit the length.
void note_windows(DataInfo& info, std::optional<LabelTokens> labelled, std::optional<std::int64_t> stride);

/// A sample for each window. Those of a text have one key, and so stay together.
DatasetPtr tagged_windows(TaggedCorpus corpus, DataInfo info, TokenBatching batching);

/// A sample for each text, to predict from. A batch has a row for each of their windows, and no targets.
DatasetPtr texts_to_tag(std::vector<std::string> texts, DataInfo info, TokenBatching batching);

}  // namespace trainctl
