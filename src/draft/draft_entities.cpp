#include "data/tagged/tagged_text.h"
#include "draft/draft.h"
#include "draft/text_backbones.h"

namespace trainctl {

Draft draft_for_entities(TaggedText& text) {
  const TaggedCorpus corpus = text.read(text.path, {});
  const TagSet tags = corpus.own_tags();
  TextSurvey texts;
  for (const TaggedDocument& document : corpus.documents) texts.add(document.text);
  if (!text.seq_len) text.seq_len = texts.fitting_length();
  Draft draft{.about = cat("Finds entities of the types ", quoted_classes({.names = tags.types()}), ", learnt from ",
                           counted(std::ssize(corpus.documents), "text")),
              .samples = std::ssize(corpus.documents),
              .target = {.objective = "token_classification"}};
  draft_fine_tuning(draft, TextJob::entities, texts);
  return draft;
}

}  // namespace trainctl
