#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace trainctl {

/// The fields of a record that make a conversation. It has `messages`, or a prompt with one answer or two.
struct ChatFields {
  using Name = std::optional<std::string>;

  Name messages;
  Name prompt;
  Name completion;
  Name chosen;
  Name rejected;
  Name input;  ///< It follows the prompt.
  Name system;
  Name history;  ///< Earlier turns, as pairs of texts.
  Name tools;
  Name variables;

  bool has_answer() const { return messages || completion || chosen; }
  std::vector<std::string> names() const;
};

/// What a file's answers are: the one to learn, a better and a worse one, or none that counts.
enum class Answers : std::uint8_t { one, preferred, ignored };

/// Adds to `named` what these columns hold by their usual names.
ChatFields usual_chat_fields(const std::vector<std::string>& columns, Answers answers, ChatFields named = {});

}  // namespace trainctl
