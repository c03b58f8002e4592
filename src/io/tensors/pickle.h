#pragma once

#include <cstdint>
#include <deque>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace trainctl {

/// A pickled value as inert data. A class or function is only its name, and a call to one only a record of the call.
struct PickleValue {
  enum class Kind : std::uint8_t { none, integer, number, text, bytes, sequence, dict, global, call, reference };

  Kind kind = Kind::none;
  std::int64_t integer = 0;
  std::string data;  ///< Text as UTF-8, bytes, or a global's `module.name`.
  /// A dict alternates keys and values. A call holds the callee, its arguments and the items put into its result. A
  /// reference holds its id.
  std::vector<PickleValue*> items;
  PickleValue* state = nullptr;  ///< What `__setstate__` would be given.

  /// Throws BadPickle if there is no such item.
  const PickleValue& at(std::size_t index) const;

  /// The keys and values of a dict or an OrderedDict.
  std::vector<std::pair<const PickleValue*, const PickleValue*>> entries() const;

  /// A dict's value under a text or bytes key, or null.
  const PickleValue* find(std::string_view key) const;
};

struct BadPickle : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Parses a binary pickle (protocols 1 to 5) without executing anything. Throws BadPickle.
class Pickle {
 public:
  explicit Pickle(std::string_view bytes);
  Pickle(Pickle&&) = delete;

  const PickleValue& root() const { return *root_; }
  const std::deque<PickleValue>& values() const { return values_; }

  /// The bytes after its end.
  std::string_view rest() const { return rest_; }

 private:
  std::deque<PickleValue> values_;
  std::string_view rest_;
  const PickleValue* root_ = nullptr;
};

/// The contents of a pickled NumPy array of uint8, in C order. Throws BadPickle for anything else.
std::string numpy_bytes(const PickleValue& array);

}  // namespace trainctl
