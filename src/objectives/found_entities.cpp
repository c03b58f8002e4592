#include "objectives/found_entities.h"

#include <ATen/ops/stack.h>

#include <algorithm>

#include "core/device.h"
#include "data/tagged/tagged_windows.h"

namespace trainctl {
namespace {

std::span<const std::int64_t> integers_of(const Tensor& dense) {
  return {dense.const_data_ptr<std::int64_t>(), static_cast<std::size_t>(dense.numel())};
}

std::int64_t characters_in(std::string_view utf8) {
  return std::ranges::count_if(utf8, [](unsigned char byte) { return (byte & 0xc0U) != 0x80; });
}

struct EntityFields {
  std::vector<std::size_t> counts;
  PredictedColumn::Texts types;
  PredictedColumn::Texts texts;
  PredictedColumn::Integers starts;
  PredictedColumn::Integers ends;
  PredictedColumn::Numbers scores;
};

EntityFields fields_of(const PredictedWords& predicted, const Batch& batch, const TagSet& tags) {
  std::vector<TaggedWord> words;
  for (auto rest = integers_of(predicted.words); !rest.empty(); rest = rest.subspan(4)) {
    words.push_back({rest[0], rest[1], rest[2], rest[3]});
  }
  const std::span<const std::int64_t> offsets = integers_of(batch.side.at(text_offsets));
  const auto bytes = [&](std::int64_t begin, std::int64_t end) {
    const auto* all = static_cast<const char*>(batch.side.at(text_bytes).const_data_ptr());
    return std::string_view(all + (begin - offsets[0]), all + (end - offsets[0]));
  };

  EntityFields fields{.counts = std::vector<std::size_t>(offsets.size() - 1)};
  std::int64_t last_end = 0;
  for (const Entity& entity : tags.entities_in(words)) {
    const auto text = static_cast<std::size_t>(std::ranges::upper_bound(offsets, entity.begin) - offsets.begin() - 1);
    const bool is_first = fields.counts[text]++ == 0;
    fields.types.push_back(tags.types()[static_cast<std::size_t>(entity.type)]);
    fields.texts.emplace_back(bytes(entity.begin, entity.end));
    fields.starts.push_back((is_first ? 0 : fields.ends.back()) +
                            characters_in(bytes(is_first ? offsets[text] : last_end, entity.begin)));
    fields.ends.push_back(fields.starts.back() + characters_in(fields.texts.back()));
    last_end = entity.end;
    const auto place_of = [&](std::int64_t offset) {
      return std::ranges::lower_bound(words, offset, {}, &TaggedWord::begin) - words.begin();
    };
    fields.scores.push_back(
        predicted.probabilities.slice(0, place_of(entity.begin), place_of(entity.end)).mean().item<double>());
  }
  return fields;
}

}  // namespace

PredictedWords::PredictedWords(const Tensor& logits, const Batch& batch) {
  const Tensor places = batch.side.at(word_numbers).flatten().nonzero().flatten();
  const auto at_words = [&](const char* name) { return batch.side.at(name).flatten().index_select(0, places); };
  const auto [best, tags] = index_select(logits.flatten(0, 1), 0, places).cpu().softmax(1).max(1);
  words = at::stack({at_words(word_numbers), at_words(word_begins), at_words(word_ends), tags}, 1);
  probabilities = best;
}

PredictedColumn entity_column(const Tensors& outputs, const Batch& batch, const TagSet& tags) {
  const EntityFields found = outputs.empty() ? EntityFields() : fields_of({outputs[0], batch}, batch, tags);
  const PredictedColumns fields = {{"type", found.types},
                                   {"text", found.texts},
                                   {"start", found.starts},
                                   {"end", found.ends},
                                   {"score", found.scores}};
  return {"prediction", PredictedColumn::Items{found.counts, fields}};
}

}  // namespace trainctl
