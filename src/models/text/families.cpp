#include "models/text/families.h"

namespace trainctl {

const Registry& text_families() {
  static const Registry all{.kinds = {
                                families::bert(),
                                families::gpt2(),
                                families::llama(),
                            }};
  return all;
}

}  // namespace trainctl
