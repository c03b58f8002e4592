#include "base/error.h"
#include "text/jinja/budget.h"
#include "text/jinja/builtins.h"
#include "text/jinja/printing.h"
#include "text/jinja/python_strings.h"

namespace trainctl::jinja {
namespace {

/// The limit of Jinja's sandbox.
constexpr std::size_t longest_range = 100'000;

Value make_range(Arguments& arguments) {
  std::int64_t at = 0;
  std::int64_t stop = arguments.take().as_integer();
  if (arguments.has_positional()) at = std::exchange(stop, arguments.take().as_integer());
  const std::int64_t step = arguments.take_or("", Value::integer(1)).as_integer();
  if (step == 0) throw BadValue("a range's step is zero");
  Items items;
  while (step > 0 ? at < stop : at > stop) {
    if (items.size() == longest_range) throw BadValue("a range has more than ", with_commas(longest_range), " items");
    items.push_back(Value::integer(at));
    if (__builtin_add_overflow(at, step, &at)) break;
  }
  return Value::sequence(std::move(items), Type::range);
}

Entries make_entries(Arguments& arguments) {
  Entries entries;
  if (const std::optional<Value> first = arguments.take_if_given()) {
    if (first->is(Type::undefined)) first->refuse_as("a dict");
    for (const Value& pair : first->is(Type::dict) ? pairs_of(*first) : iterate(*first)) {
      const Items parts = iterate(pair);
      if (parts.size() != 2) pair.refuse_as("a key with its value");
      set_entry(entries, parts[0], parts[1]);
    }
  }
  for (const auto& [key, value] : arguments.take_named()) set_entry(entries, key, value);
  return entries;
}

/// The clock stands at the start of 26 July 2024, the date that Llama 3's templates fall back on. With the real one, a
/// run's samples would depend on the day.
Value format_fixed_date(std::string_view format) {
  static const std::map<std::string_view, std::string_view> fields = {
      {"Y", "2024"}, {"y", "24"},    {"m", "07"},       {"-m", "7"},         {"B", "July"},     {"b", "Jul"},
      {"d", "26"},   {"-d", "26"},   {"e", "26"},       {"A", "Friday"},     {"a", "Fri"},      {"j", "208"},
      {"H", "00"},   {"I", "12"},    {"M", "00"},       {"S", "00"},         {"p", "AM"},       {"Z", ""},
      {"z", ""},     {"R", "00:00"}, {"T", "00:00:00"}, {"F", "2024-07-26"}, {"D", "07/26/24"}, {"%", "%"}};
  if (format.find('\0') != std::string_view::npos) throw BadValue("a date's format has a zero byte");
  Text text;
  for (std::size_t at = format.find('%'); at != std::string_view::npos; at = format.find('%')) {
    Budget::spend_steps();
    text.append(format.substr(0, at));
    format.remove_prefix(at + 1);
    const std::string_view directive = characters_between(format, 0, format.starts_with('-') ? 2 : 1);
    const auto field = fields.find(directive);
    if (field == fields.end()) throw BadValue("%", directive, " in a date's format is not implemented");
    text.append(field->second);
    format.remove_prefix(directive.size());
  }
  text.append(format);
  return Value::string(std::move(text));
}

Value function_result(std::string_view name, Arguments& arguments, std::deque<Entries>& namespaces) {
  if (name == "namespace") return Value::name_space(namespaces.emplace_back(make_entries(arguments)));
  if (name == "range") return make_range(arguments);
  if (name == "dict") return Value::dict(make_entries(arguments));
  if (name == "strftime_now") return format_fixed_date(arguments.take("format").view());
  if (name == "raise_exception") {
    const Value message = to_string(arguments.take("message"));
    throw BadValue("it says ", in_quotes(characters_between(message.view(), 0, 500)));
  }
  throw BadValue("the function `", name, "` is not implemented");
}

}  // namespace

bool is_global_function(std::string_view name) {
  return is_among(name,
                  {"cycler", "dict", "joiner", "lipsum", "namespace", "raise_exception", "range", "strftime_now"});
}

Value call_function(std::string_view name, Arguments arguments, std::deque<Entries>& namespaces) {
  Value result = function_result(name, arguments, namespaces);
  arguments.finish(name);
  return result;
}

}  // namespace trainctl::jinja
