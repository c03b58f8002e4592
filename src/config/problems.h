#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "config/node.h"

namespace trainctl {

/// Gathers what is wrong with a recipe, so that the user hears all of it at once.
class Problems {
 public:
  /// Only the first problem at a key is kept: later ones tend to follow from it.
  void add(const Origin& origin, std::string path, std::string message);
  /// Counts `path` as faulty without a message, when another problem already explains it.
  void mark(std::string path) { marked_.push_back(std::move(path)); }
  void note_unread_file() { has_unread_file_ = true; }
  bool has_unread_file() const { return has_unread_file_; }
  /// Whether there is a problem at `path` or below it.
  bool concern(std::string_view path) const;
  /// Throws one Error that lists them, file by file and line by line.
  void throw_if_any() const;

 private:
  struct Problem {
    Origin origin;
    std::string path;
    std::string message;
  };
  std::vector<Problem> problems_;
  std::vector<std::string> marked_;
  bool has_unread_file_ = false;
};

}  // namespace trainctl
