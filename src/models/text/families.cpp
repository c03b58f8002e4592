#include "models/text/families.h"

namespace trainctl {

const Registry& text_families() {
  static const Registry all{.kinds = {
                                families::bert(),
                                families::gpt2(),
                                families::llama(),
                                families::roberta(),
                                families::distilbert(),
                            }};
  return all;
}

}  // namespace trainctl
