#pragma once

#include <functional>

#include "text/corpus/token_file.h"

namespace trainctl {

/// What `fill` makes of `sources`. That is kept in a folder that only its user can open, and made again if a source has
/// changed or the file is damaged. `recipe` holds all else that decides the result.
std::shared_ptr<const TokenFile> cached_tokens(std::span<const fs::path> sources, const std::string& recipe,
                                               std::int64_t vocabulary, const std::function<void(TokenWriter&)>& fill);

}  // namespace trainctl
