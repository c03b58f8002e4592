#include "io/tabular/arrow_cells.h"

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/scalar.h>
#include <arrow/util/decimal.h>
#include <arrow/util/float16.h>

#include <chrono>
#include <cmath>

#include "base/encoding.h"
#include "base/json_text.h"
#include "io/files/digest.h"

namespace trainctl {

namespace {

using Type = arrow::Type;

template <class Stored>
Stored stored_at(const arrow::Array& array, std::int64_t row) {
  return array.data()->GetValues<Stored>(1)[row];
}

template <class Array>
std::string_view view_at(const arrow::Array& array, std::int64_t row) {
  return static_cast<const Array&>(array).GetView(row);
}

TableCell real(double value) { return std::isnan(value) ? TableCell{} : TableCell{.number = value}; }

template <class Temporal, class Stored = std::int64_t>
double seconds_at(const arrow::Array& array, std::int64_t row) {
  const auto unit = static_cast<const Temporal&>(*array.type()).unit();
  return static_cast<double>(stored_at<Stored>(array, row)) / std::pow(1000.0, static_cast<int>(unit));
}

TableCell duration(double seconds) { return {.number = seconds, .type = TableCell::Type::duration}; }

TableCell date(double days, std::int32_t utc_offset = 0) {
  return {.number = days, .type = TableCell::Type::date, .utc_offset = utc_offset};
}

/// `zone` is a name such as Europe/Oslo, an offset such as +01:00, or empty for none.
std::int32_t utc_offset_in(const std::string& zone, double seconds) {
  if (zone.empty() || zone == "UTC") return 0;
  if (const auto fixed = read_date("1970-01-01T00:00" + zone, DateOrder::day_first)) return fixed->utc_offset;
  try {
    const std::chrono::sys_seconds time{std::chrono::seconds(std::llround(std::clamp(seconds, -1e10, 1e10)))};
    return static_cast<std::int32_t>(std::chrono::locate_zone(zone)->get_info(time).offset.count());
  } catch (const std::runtime_error&) {
    throw BadValue("its time zone ", in_quotes(zone), " is not known; convert the column to another");
  }
}

template <class Decimal>
TableCell decimal(const arrow::Array& array, std::int64_t row) {
  const Decimal digits(static_cast<const arrow::FixedSizeBinaryArray&>(array).GetValue(row));
  return real(digits.ToDouble(static_cast<const arrow::DecimalType&>(*array.type()).scale()));
}

std::string printed(const arrow::Array& array, std::int64_t row) {
  const auto scalar = array.GetScalar(row);
  if (!scalar.ok()) throw BadValue("cannot be read; write the file again");
  return std::string(trim((*scalar)->ToString()));
}

struct Elements {
  const arrow::Array* values = nullptr;
  std::int64_t first = 0;
  std::int64_t count = 0;
};

template <class List>
Elements elements_of(const arrow::Array& array, std::int64_t row) {
  const auto& list = static_cast<const List&>(array);
  return {list.values().get(), list.value_offset(row), list.value_length(row)};
}

Elements elements_at(const arrow::Array& array, std::int64_t row) {
  switch (array.type_id()) {
    case Type::LARGE_LIST: return elements_of<arrow::LargeListArray>(array, row);
    case Type::FIXED_SIZE_LIST: return elements_of<arrow::FixedSizeListArray>(array, row);
    case Type::LIST_VIEW: return elements_of<arrow::ListViewArray>(array, row);
    case Type::LARGE_LIST_VIEW: return elements_of<arrow::LargeListViewArray>(array, row);
    default: return elements_of<arrow::ListArray>(array, row);
  }
}

}  // namespace

bool ArrowCells::is_nested(const arrow::DataType& type) const {
  if (type.id() == Type::EXTENSION) return is_nested(*static_cast<const arrow::ExtensionType&>(type).storage_type());
  return !prints_rare_types_ &&
         (type.id() == Type::STRUCT || arrow::is_list_like(type.id()) || arrow::is_list_view(type.id()));
}

/// A double cannot hold all the digits of a long id.
TableCell ArrowCells::integer(auto value) {
  const auto number = static_cast<double>(value);
  return {std::abs(number) < 1e15 ? "" : text(cat(value)).text, number};
}

TableCell ArrowCells::bytes(std::string_view value) {
  if (is_utf8(value)) return {value};
  return {.text = text('#' + hex(xxh3_bits(value))).text, .type = TableCell::Type::bytes};
}

TableCell ArrowCells::cell_of(const arrow::Array& array, std::int64_t row) {
  if (array.IsNull(row)) return {};
  switch (array.type_id()) {
    case Type::DOUBLE: return real(stored_at<double>(array, row));
    case Type::FLOAT: return real(stored_at<float>(array, row));
    case Type::INT8: return real(stored_at<std::int8_t>(array, row));
    case Type::UINT8: return real(stored_at<std::uint8_t>(array, row));
    case Type::INT16: return real(stored_at<std::int16_t>(array, row));
    case Type::INT32: return real(stored_at<std::int32_t>(array, row));
    case Type::INT64: return integer(stored_at<std::int64_t>(array, row));
    case Type::BOOL: return {static_cast<const arrow::BooleanArray&>(array).Value(row) ? "true" : "false"};
    case Type::STRING: return {view_at<arrow::StringArray>(array, row)};
    case Type::LARGE_STRING: return {view_at<arrow::LargeStringArray>(array, row)};
    case Type::BINARY: return bytes(view_at<arrow::BinaryArray>(array, row));
    case Type::DATE32: return date(stored_at<std::int32_t>(array, row));
    case Type::DATE64: return date(static_cast<double>(stored_at<std::int64_t>(array, row)) / (1000 * seconds_a_day));
    case Type::TIMESTAMP: {
      const double seconds = seconds_at<arrow::TimestampType>(array, row);
      const std::string& zone = static_cast<const arrow::TimestampType&>(*array.type()).timezone();
      return date(seconds / seconds_a_day, prints_rare_types_ ? 0 : utc_offset_in(zone, seconds));
    }
    case Type::DICTIONARY: {
      const auto& coded = static_cast<const arrow::DictionaryArray&>(array);
      return cell_of(*coded.dictionary(), coded.GetValueIndex(row));
    }
    default: return prints_rare_types_ ? text(printed(array, row)) : rare_cell(array, row);
  }
}

TableCell ArrowCells::rare_cell(const arrow::Array& array, std::int64_t row) {
  switch (array.type_id()) {
    case Type::HALF_FLOAT: return real(arrow::util::Float16::FromBits(stored_at<std::uint16_t>(array, row)).ToDouble());
    case Type::UINT16: return real(stored_at<std::uint16_t>(array, row));
    case Type::UINT32: return real(stored_at<std::uint32_t>(array, row));
    case Type::UINT64: return integer(stored_at<std::uint64_t>(array, row));
    case Type::DECIMAL32: return decimal<arrow::Decimal32>(array, row);
    case Type::DECIMAL64: return decimal<arrow::Decimal64>(array, row);
    case Type::DECIMAL128: return decimal<arrow::Decimal128>(array, row);
    case Type::DECIMAL256: return decimal<arrow::Decimal256>(array, row);
    case Type::DURATION: return duration(seconds_at<arrow::DurationType>(array, row));
    case Type::TIME32: return duration(seconds_at<arrow::TimeType, std::int32_t>(array, row));
    case Type::TIME64: return duration(seconds_at<arrow::TimeType>(array, row));
    case Type::STRING_VIEW: return {view_at<arrow::StringViewArray>(array, row)};
    case Type::BINARY_VIEW: return bytes(view_at<arrow::BinaryViewArray>(array, row));
    case Type::LARGE_BINARY: return bytes(view_at<arrow::LargeBinaryArray>(array, row));
    case Type::FIXED_SIZE_BINARY: return bytes(view_at<arrow::FixedSizeBinaryArray>(array, row));
    case Type::EXTENSION: return cell_of(*static_cast<const arrow::ExtensionArray&>(array).storage(), row);
    default: throw BadValue("its type ", array.type()->ToString(), " cannot be read; convert it, or drop the column");
  }
}

void ArrowCells::flatten(const arrow::Array& array, std::int64_t row, std::string& name,
                         const std::function<void(const TableCell&)>& take) {
  const auto descend = [&](const std::string& part, const arrow::Array& inner, std::int64_t inner_row) {
    const std::size_t outer = name.size();
    name += '.' + part;
    flatten(inner, inner_row, name, take);
    name.resize(outer);
  };
  if (!is_nested(*array.type())) {
    take(cell_of(array, row));
  } else if (array.IsNull(row)) {
    return;
  } else if (array.type_id() == Type::EXTENSION) {
    flatten(*static_cast<const arrow::ExtensionArray&>(array).storage(), row, name, take);
  } else if (array.type_id() == Type::STRUCT) {
    for (int field = 0; field < array.num_fields(); ++field) {
      descend(array.type()->field(field)->name(), *static_cast<const arrow::StructArray&>(array).field(field), row);
    }
  } else if (array.type_id() == Type::MAP) {
    const auto& map = static_cast<const arrow::MapArray&>(array);
    for (std::int64_t entry = map.value_offset(row); entry < map.value_offset(row + 1); ++entry) {
      descend(cell_of(*map.keys(), entry).str(), *map.items(), entry);
    }
  } else {
    const auto [values, first, count] = elements_at(array, row);
    for (std::int64_t index = 0; index < count; ++index) descend(cat(index), *values, first + index);
  }
}

TableCell ArrowCells::nested_cell(const arrow::Array& array, std::int64_t row) {
  if (array.IsNull(row)) return {};
  std::string json;
  write_json(array, row, json);
  return {.text = text(std::move(json)).text, .type = TableCell::Type::nested};
}

std::string ArrowCells::plain_json(const arrow::Array& array, std::int64_t row) {
  const TableCell cell = cell_of(array, row);
  if (cell.type == TableCell::Type::bytes) throw BadValue("holds bytes that are not UTF-8; save them as strings");
  if (arrow::is_floating(array.type_id())) return cell.number ? compact_json(*cell.number) : "null";
  const bool is_bare = array.type_id() == Type::BOOL || arrow::is_integer(array.type_id());
  return is_bare ? cell.str() : compact_json(cell.str());
}

void ArrowCells::write_json(const arrow::Array& array, std::int64_t row, std::string& out) {
  const auto add = [&](const std::string& prefix, const arrow::Array& inner, std::int64_t inner_row) {
    if (out.back() != '{' && out.back() != '[') out += ',';
    out += prefix;
    write_json(inner, inner_row, out);
  };
  if (array.IsNull(row)) {
    out += "null";
  } else if (array.type_id() == Type::EXTENSION) {
    const auto& extension = static_cast<const arrow::ExtensionArray&>(array);
    if (extension.extension_type()->extension_name() == "arrow.json") {
      out += cell_of(array, row).str();
    } else {
      write_json(*extension.storage(), row, out);
    }
  } else if (!is_nested(*array.type())) {
    out += plain_json(array, row);
  } else if (array.type_id() == Type::STRUCT) {
    out += '{';
    for (int field = 0; field < array.num_fields(); ++field) {
      const arrow::Array& values = *static_cast<const arrow::StructArray&>(array).field(field);
      if (!values.IsNull(row)) add(compact_json(array.type()->field(field)->name()) + ':', values, row);
    }
    out += '}';
  } else if (array.type_id() == Type::MAP) {
    const auto& map = static_cast<const arrow::MapArray&>(array);
    out += '{';
    for (std::int64_t entry = map.value_offset(row); entry < map.value_offset(row + 1); ++entry) {
      add(compact_json(cell_of(*map.keys(), entry).str()) + ':', *map.items(), entry);
    }
    out += '}';
  } else {
    const auto [values, first, count] = elements_at(array, row);
    out += '[';
    for (std::int64_t index = 0; index < count; ++index) add("", *values, first + index);
    out += ']';
  }
}

}  // namespace trainctl
