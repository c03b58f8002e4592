#include "io/tensors/array_file.h"

#include <algorithm>
#include <charconv>

#include "base/mapped_file.h"
#include "io/files/byte_order.h"
#include "io/files/zip.h"
#include "io/tensors/safetensors.h"

namespace trainctl {

namespace {

constexpr std::string_view npy_magic = "\x93NUMPY";

/// What follows a key in the header, which is a Python dict.
std::string_view after_key(std::string_view header, std::string_view key) {
  const std::size_t colon = header.find(':', header.find(key));
  return colon == std::string_view::npos ? "" : trim(header.substr(colon + 1));
}

std::string dtype_of(std::string_view code) {
  static const std::map<std::string_view, std::string> dtypes = {
      {"f8", "F64"}, {"f4", "F32"}, {"f2", "F16"}, {"i8", "I64"}, {"i4", "I32"}, {"i2", "I16"},
      {"i1", "I8"},  {"u8", "U64"}, {"u4", "U32"}, {"u2", "U16"}, {"u1", "U8"},  {"b1", "BOOL"}};
  return dtypes.contains(code) ? dtypes.at(code) : "";
}

std::string without_suffix(const std::string& name) {
  return name.ends_with(".npy") ? name.substr(0, name.size() - 4) : name;
}

struct MappedZip {
  MappedZip(std::shared_ptr<const MappedFile> mapped, const fs::path& path)
      : file(std::move(mapped)), zip(file->bytes(), path, Zip::Stored::untouched) {}

  std::shared_ptr<const MappedFile> file;
  Zip zip;
};

/// Parses NumPy's format. `name` is for errors.
ArrayView parse_npy(std::string_view bytes, const std::string& name) {
  const auto require = [&](bool holds, std::string_view cause) {
    if (!holds) throw Error(ExitCode::bad_data, name, ": ", cause, "; save it again with numpy.save");
  };
  require(bytes.size() >= 12 && bytes.starts_with(npy_magic), "is not an npy file");
  const std::size_t start = bytes[6] == 1 ? 10 : 12;
  const std::size_t length = number_at(bytes, 8, start - 8, false);
  require(length <= bytes.size() - start, "is truncated inside its header");
  const std::string_view header = bytes.substr(start, length);

  const std::string_view type = after_key(header, "descr");  // Like '<f4'.
  const std::string_view shape = after_key(header, "shape");
  require(type.size() >= 5 && shape.starts_with('(') && shape.find(')') != std::string_view::npos,
          "its header is damaged");
  ArrayView array{.dtype = type[4] == type[0] ? dtype_of(type.substr(2, 2)) : "",
                  .is_fortran = after_key(header, "fortran_order").starts_with("True"),
                  .is_big_endian = type[1] == '>'};
  if (array.dtype.empty()) {
    throw Error(ExitCode::bad_data, name,
                ": holds text, objects, records or complex numbers; convert it to real numbers, or use a table");
  }
  auto size = static_cast<double>(element_size(array.dtype));
  double extent = 1;
  for (const std::string& part : split(shape.substr(1, shape.find(')') - 1), ",")) {
    const std::string_view digits = trim(part);
    if (digits.empty()) continue;
    std::int64_t count = -1;
    std::from_chars(digits.data(), digits.data() + digits.size(), count);
    extent *= std::max(1.0, static_cast<double>(count));
    require(count >= 0 && extent < 0x1p48, "its header is damaged");
    array.shape.push_back(count);
    size *= static_cast<double>(count);
  }
  require(size <= static_cast<double>(bytes.size() - start - length), "is truncated");
  array.bytes = bytes.substr(start + length, static_cast<std::size_t>(size));
  return array;
}

}  // namespace

bool holds_arrays(const fs::path& path) {
  const auto is_npy = [](const fs::path& file) { return file.extension() == ".npy"; };
  if (std::error_code ignored; fs::is_directory(path, ignored)) {
    return std::ranges::any_of(fs::directory_iterator(path, ignored), is_npy);
  }
  return is_npy(path) || path.extension() == ".npz" || path.extension() == ".safetensors";
}

ArrayFile::ArrayFile(const fs::path& path) : path_(path) {
  if (std::error_code ignored; fs::is_directory(path, ignored)) {
    list_folder(path);
    return;
  }
  const auto file = std::make_shared<const MappedFile>(path);
  if (file->bytes().starts_with(npy_magic)) {
    named_array_ = without_suffix(path.filename());
    files_[named_array_] = path;
    list_folder(path.has_parent_path() ? path.parent_path() : ".");
  } else if (Zip::starts(file->bytes())) {
    const auto archive = std::make_shared<const MappedZip>(file, path);
    owner_ = archive;
    for (const auto& [name, member] : archive->zip.members()) {
      if (name.ends_with(".npy")) zipped_[names_.emplace_back(without_suffix(name))] = member;
    }
    if (names_.empty()) {
      throw Error(ExitCode::bad_data, path, ": holds no npy arrays; save them with numpy.savez or safetensors");
    }
  } else {
    MemorySource source(file->bytes());
    const SafetensorsReader reader(source, path);
    const StoredTensors layout = reader.layout();
    for (const auto& [name, bytes] : reader.views(source.rest())) {
      parsed_[names_.emplace_back(name)] = {
          .dtype = layout.at(name).dtype, .shape = layout.at(name).shape, .bytes = bytes, .owner = file};
    }
  }
}

void ArrayFile::list_folder(const fs::path& folder) {
  std::error_code unlisted;
  for (const auto& entry : fs::directory_iterator(folder, unlisted)) {
    if (entry.path().extension() == ".npy" && !entry.path().filename().native().starts_with('.')) {
      files_[entry.path().stem()] = entry.path();
    }
  }
  for (const auto& [name, file] : files_) names_.push_back(name);
  if (names_.empty()) {
    throw Error(ExitCode::bad_data, folder, ": holds no npy files; name a safetensors, npz or npy file");
  }
}

ArrayView ArrayFile::array(const std::string& name) const {
  if (parsed_.contains(name)) return parsed_.at(name);
  const std::string stem = without_suffix(name);
  if (zipped_.contains(stem)) {
    ArrayView view = parse_npy(zipped_.at(stem), cat(path_, ": ", stem));
    view.owner = owner_;
    return view;
  }
  if (!files_.contains(stem)) {
    throw Error(ExitCode::bad_data, path_, ": has no array ", in_quotes(name), ", only ", few_of(names_, 12),
                "; set `inputs` and `targets` to their names");
  }
  return map_npy(files_.at(stem));
}

ArrayView map_npy(const fs::path& path) {
  const auto file = std::make_shared<const MappedFile>(path);
  ArrayView view = parse_npy(file->bytes(), path);
  view.owner = file;
  return view;
}

}  // namespace trainctl
