#pragma once

#include <string>
#include <string_view>

namespace trainctl {

bool is_utf8(std::string_view bytes);

std::string from_windows_1252(std::string_view bytes);

/// A text file's bytes as UTF-8 with LF line ends and no byte-order mark. Reads UTF-8, UTF-16, UTF-32 and Windows-1252.
std::string decode_text(std::string_view bytes);

/// Text in any of those encodings as a JSON string.
std::string json_text(std::string_view text);

}  // namespace trainctl
