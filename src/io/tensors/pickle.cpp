#include "io/tensors/pickle.h"

#include <unordered_map>

#include "base/text.h"

namespace trainctl {
namespace {

using PickleKind = PickleValue::Kind;

/// Pickle's stack machine. The opcodes are documented in Python's pickletools.
class Unpickler {
 public:
  Unpickler(std::string_view& bytes, std::deque<PickleValue>& values) : rest_(bytes), values_(values) {}

  PickleValue* run() {
    for (char code = take(1)[0]; code != '.'; code = take(1)[0]) {
      if (!push_scalar(code) && !build_container(code) && !use_memo(code) && !record_call(code)) {
        throw BadPickle(cat("unsupported pickle opcode 0x", hex(static_cast<std::uint8_t>(code)).substr(14)));
      }
    }
    return pop();
  }

 private:
  bool push_scalar(char code) {
    switch (code) {
      case '\x80': take(1); break;  // PROTO
      case '\x95': take(8); break;  // FRAME
      case 'N': push({}); break;
      case '\x88': push_integer(1); break;
      case '\x89': push_integer(0); break;
      case 'K': push_integer(unsigned_of(1)); break;
      case 'M': push_integer(unsigned_of(2)); break;
      case 'J': push_integer(static_cast<std::int32_t>(unsigned_of(4))); break;
      case 'I': push_integer(std::strtoll(line().c_str(), nullptr, 10)); break;
      case '\x8a': push_long(length(1)); break;
      case '\x8b': push_long(length(4)); break;
      case 'G': push_data(PickleKind::number, 8); break;
      case 'U':
      case 'C': push_data(PickleKind::bytes, length(1)); break;
      case 'T':
      case 'B': push_data(PickleKind::bytes, length(4)); break;
      case '\x8e':
      case '\x96': push_data(PickleKind::bytes, length(8)); break;
      case '\x98': break;  // READONLY_BUFFER
      case '\x8c': push_data(PickleKind::text, length(1)); break;
      case 'X': push_data(PickleKind::text, length(4)); break;
      default: return false;
    }
    return true;
  }

  bool build_container(char code) {
    switch (code) {
      case '(': marks_.push_back(stack_.size()); break;
      case ']':
      case '\x8f':  // EMPTY_SET
      case ')': push({.kind = PickleKind::sequence}); break;
      case '}': push({.kind = PickleKind::dict}); break;
      case 't':
      case '\x91':  // FROZENSET
      case 'l': push({.kind = PickleKind::sequence, .items = pop_to_mark()}); break;
      case '\x85': push({.kind = PickleKind::sequence, .items = pop_last(1)}); break;
      case '\x86': push({.kind = PickleKind::sequence, .items = pop_last(2)}); break;
      case '\x87': push({.kind = PickleKind::sequence, .items = pop_last(3)}); break;
      case '0': pop(); break;
      case '1': pop_to_mark(); break;
      case '2': stack_.push_back(top()); break;
      case 'a': extend(pop_last(1)); break;
      case 's': extend(pop_last(2)); break;
      case 'e':
      case '\x90':  // ADDITEMS
      case 'u': extend(pop_to_mark()); break;
      default: return false;
    }
    return true;
  }

  bool use_memo(char code) {
    switch (code) {
      case 'q': remember(length(1)); break;
      case 'r': remember(length(4)); break;
      case '\x94': remember(memo_.size()); break;
      case 'h': recall(length(1)); break;
      case 'j': recall(length(4)); break;
      default: return false;
    }
    return true;
  }

  bool record_call(char code) {
    switch (code) {
      case 'c': {
        const std::string module = line();
        push({.kind = PickleKind::global, .data = module + '.' + line()});
        break;
      }
      case '\x93': {
        const auto names = pop_last(2);
        constexpr std::size_t longest_name = 200;
        push({.kind = PickleKind::global,
              .data = names[0]->data.substr(0, longest_name) + '.' + names[1]->data.substr(0, longest_name)});
        break;
      }
      case 'R':
      case '\x81': push({.kind = PickleKind::call, .items = pop_last(2)}); break;
      case '\x92': push({.kind = PickleKind::call, .items = pop_last(3)}); break;
      case 'Q': push({.kind = PickleKind::reference, .items = pop_last(1)}); break;
      case 'b': {
        PickleValue* state = pop();
        top()->state = state;
        break;
      }
      default: return false;
    }
    return true;
  }

  std::string_view take(std::size_t count) {
    if (count > rest_.size()) throw BadPickle("the pickle is truncated");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::string line() {
    std::string text(take(rest_.find('\n')));
    take(1);
    return text;
  }

  std::size_t length(std::size_t width) {
    const std::string_view bytes = take(width);
    std::size_t value = 0;
    for (std::size_t i = width; i-- > 0;) value = value << 8U | static_cast<std::uint8_t>(bytes[i]);
    return value;
  }

  std::int64_t unsigned_of(std::size_t width) { return static_cast<std::int64_t>(length(width)); }

  void push(PickleValue value) {
    constexpr std::size_t most_values = 5'000'000;
    if (values_.size() == most_values) throw BadPickle("the pickle holds too many objects");
    stack_.push_back(&values_.emplace_back(std::move(value)));
  }
  void push_integer(std::int64_t value) { push({.kind = PickleKind::integer, .integer = value}); }
  void push_data(PickleKind kind, std::size_t size) { push({.kind = kind, .data = std::string(take(size))}); }

  void push_long(std::size_t width) {
    if (width > 8) {
      push_data(PickleKind::number, width);
      return;
    }
    const std::size_t unused_bits = width == 0 ? 0 : 64 - (8 * width);
    push_integer(static_cast<std::int64_t>(length(width) << unused_bits) >> unused_bits);
  }

  PickleValue* top() const {
    if (stack_.empty()) throw BadPickle("the pickle is damaged");
    return stack_.back();
  }
  PickleValue* pop() { return pop_last(1)[0]; }

  std::vector<PickleValue*> pop_last(std::size_t count) {
    if (count > stack_.size()) throw BadPickle("the pickle is damaged");
    std::vector<PickleValue*> items(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  std::vector<PickleValue*> pop_to_mark() {
    if (marks_.empty()) throw BadPickle("the pickle is damaged");
    const std::size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return pop_last(count);
  }

  void extend(const std::vector<PickleValue*>& items) {
    top()->items.insert(top()->items.end(), items.begin(), items.end());
  }
  void remember(std::size_t slot) { memo_[slot] = top(); }

  void recall(std::size_t slot) {
    if (!memo_.contains(slot)) throw BadPickle("the pickle is damaged");
    stack_.push_back(memo_[slot]);
  }

  std::string_view& rest_;
  std::deque<PickleValue>& values_;
  std::vector<PickleValue*> stack_;
  std::vector<std::size_t> marks_;
  std::unordered_map<std::size_t, PickleValue*> memo_;
};

const PickleValue& item(const PickleValue* value, std::size_t index) {
  if (value == nullptr || index >= value->items.size()) {
    throw BadPickle("the pickle does not hold a NumPy array where one is expected");
  }
  return *value->items[index];
}

const PickleValue& argument(const PickleValue& call, std::size_t index) { return item(&item(&call, 1), index); }

std::string bytes_of(const PickleValue& value) {
  if (value.kind == PickleKind::bytes) return value.data;
  // Below protocol 3, Python 3 writes bytes as a call to encode(text, "latin1").
  const std::string& text = argument(value, 0).data;
  std::string bytes;
  for (std::size_t i = 0; i < text.size(); ++i) {
    unsigned code = static_cast<std::uint8_t>(text[i]);
    if (code >= 0x80) {  // UTF-8 takes two bytes for it.
      ++i;
      code = code << 6U | (static_cast<std::uint8_t>(text[i]) & 0x3fU);
    }
    bytes += static_cast<char>(code);
  }
  return bytes;
}

}  // namespace

const PickleValue& PickleValue::at(std::size_t index) const {
  if (index >= items.size()) throw BadPickle("the pickle does not hold what is expected");
  return *items[index];
}

std::vector<std::pair<const PickleValue*, const PickleValue*>> PickleValue::entries() const {
  std::vector<std::pair<const PickleValue*, const PickleValue*>> pairs;
  if (kind != PickleKind::dict && kind != PickleKind::call) return pairs;
  for (std::size_t i = kind == PickleKind::call ? 2 : 0; i + 1 < items.size(); i += 2) {
    pairs.emplace_back(items[i], items[i + 1]);
  }
  return pairs;
}

const PickleValue* PickleValue::find(std::string_view key) const {
  for (const auto& [name, value] : entries()) {
    if (name->data == key) return value;
  }
  return nullptr;
}

Pickle::Pickle(std::string_view bytes) : rest_(bytes), root_(Unpickler(rest_, values_).run()) {}

std::string numpy_bytes(const PickleValue& array) {
  // Protocol 5 calls _frombuffer(data, dtype, shape, order). Older ones set the state (1, shape, dtype, fortran, data).
  const bool is_buffer = item(&array, 0).data.ends_with("._frombuffer");
  const PickleValue& dtype = is_buffer ? argument(array, 1) : item(array.state, 2);
  const bool in_c_order = is_buffer ? argument(array, 3).data == "C" : item(array.state, 3).integer == 0;
  if (argument(dtype, 0).data != "u1" || !in_c_order) throw BadPickle("the pickled array is not uint8 in C order");
  return bytes_of(is_buffer ? argument(array, 0) : item(array.state, 4));
}

}  // namespace trainctl
