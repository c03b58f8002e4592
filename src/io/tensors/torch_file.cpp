#include "io/tensors/torch_file.h"

#include <algorithm>
#include <cstring>
#include <functional>

#include "base/encoding.h"
#include "base/error.h"
#include "io/files/zip.h"
#include "io/tensors/pickle.h"
#include "io/tensors/strided.h"

namespace trainctl {

namespace {

using PickleKind = PickleValue::Kind;
using Blocks = std::function<std::string_view(const std::string& key)>;

constexpr std::string_view legacy_magic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

bool calls(const PickleValue& value, std::string_view function) {
  return value.kind == PickleKind::call && value.at(0).data.starts_with(function);
}

bool is_tensor(const PickleValue& value) {
  return calls(value, "torch._utils._rebuild_tensor") || calls(value, "torch._utils._rebuild_parameter");
}

/// A storage is ("storage", its class, its key, its device, its length).
std::string dtype_of(const PickleValue& storage) {
  static const std::map<std::string, std::string> dtypes = {
      {"Float", "F32"}, {"Double", "F64"}, {"Half", "F16"}, {"BFloat16", "BF16"}, {"Long", "I64"},
      {"Int", "I32"},   {"Short", "I16"},  {"Char", "I8"},  {"Byte", "U8"},       {"Bool", "BOOL"}};
  const std::string& name = storage.at(1).data;
  const auto dtype = dtypes.find(replace_all(name.substr(name.rfind('.') + 1), "Storage", ""));
  if (dtype == dtypes.end()) throw BadPickle(cat("a tensor has the unsupported type ", in_quotes(name)));
  return dtype->second;
}

std::vector<std::int64_t> integers(const PickleValue& list) {
  std::vector<std::int64_t> values(list.items.size());
  std::ranges::transform(list.items, values.begin(), &PickleValue::integer);
  return values;
}

const PickleValue* find_state_dict(const PickleValue& value, int depth = 0) {
  constexpr int deepest = 3;
  for (const char* key : {"state", "state_dict", "model_state_dict", "model", "module", "net"}) {
    const PickleValue* inner = depth < deepest ? value.find(key) : nullptr;
    if (const PickleValue* found = inner != nullptr ? find_state_dict(*inner, depth + 1) : nullptr) return found;
  }
  const auto holds_tensor = [](const auto& entry) { return is_tensor(*entry.second); };
  return std::ranges::any_of(value.entries(), holds_tensor) ? &value : nullptr;
}

StoredTensors collect(const PickleValue& root, const Blocks& blocks, TensorCopier& copier) {
  const PickleValue* state_dict = find_state_dict(root);
  if (state_dict == nullptr) {
    throw BadPickle(root.state != nullptr ? "it holds a whole Python object" : "it holds no state_dict");
  }
  StoredTensors tensors;
  for (auto [key, value] : state_dict->entries()) {
    constexpr std::size_t longest_name = 1000;
    if (!is_tensor(*value)) continue;
    if (calls(*value, "torch._utils._rebuild_parameter")) value = &value->at(1).at(0);
    const PickleValue& arguments = value->at(1);
    const PickleValue& storage = arguments.at(0).at(0);
    auto tensor = copier.copy(blocks(storage.at(2).data), {dtype_of(storage), integers(arguments.at(2)),
                                                           integers(arguments.at(3)), arguments.at(1).integer});
    if (!tensor || key->data.size() > longest_name || !is_utf8(key->data)) throw BadPickle("a tensor is damaged");
    tensors[key->data] = std::move(*tensor);
  }
  return tensors;
}

StoredTensors read_zipped(std::string_view bytes, const std::string& name, TensorCopier& copier) {
  const Zip zip(bytes, name);
  if (zip.in_top_folder("constants.pkl")) throw BadPickle("it is a TorchScript file");
  if (zip.in_top_folder("archive_format")) {
    throw Error(ExitCode::bad_data, name, ": is from torch.export; name it as the model: {exported: {path: ...}}");
  }
  if (zip.in_top_folder("byteorder").value_or("little") != "little") throw BadPickle("it is big-endian");
  const auto pickled = zip.in_top_folder("data.pkl");
  if (!pickled) throw BadPickle("the archive is not from torch.save");
  return collect(
      Pickle(*pickled).root(), [&](const std::string& key) { return zip.in_top_folder("data/" + key).value_or(""); },
      copier);
}

/// Five pickles: a magic number, a version, the system, the object, and its storages' keys. Then each storage, after
/// its length.
StoredTensors read_legacy(std::string_view bytes, TensorCopier& copier) {
  std::string_view rest = bytes;
  for (int skipped = 0; skipped < 3; ++skipped) rest = Pickle(rest).rest();
  const Pickle object(rest);
  const Pickle keys(object.rest());
  std::map<std::string, std::size_t> widths;
  for (const PickleValue& value : object.values()) {
    if (value.kind == PickleKind::reference && value.at(0).at(0).data == "storage") {
      widths[value.at(0).at(2).data] = element_size(dtype_of(value.at(0)));
    }
  }
  std::map<std::string, std::string_view> blocks;
  rest = keys.rest();
  for (const PickleValue* key : keys.root().items) {
    const std::size_t width = widths[key->data];
    std::uint64_t length = 0;
    if (rest.size() >= sizeof length) std::memcpy(&length, rest.data(), sizeof length);
    if (width == 0 || rest.size() < sizeof length || length > (rest.size() - sizeof length) / width) {
      throw BadPickle("it is truncated or damaged");
    }
    blocks[key->data] = rest.substr(sizeof length, length * width);
    rest.remove_prefix(sizeof length + (length * width));
  }
  return collect(object.root(), [&](const std::string& key) { return blocks[key]; }, copier);
}

StoredTensors read_state_dict(std::string_view bytes, const std::string& name, TensorCopier copier) {
  try {
    return Zip::starts(bytes) ? read_zipped(bytes, name, copier) : read_legacy(bytes, copier);
  } catch (const BadPickle& error) {
    throw Error(ExitCode::bad_data, name, ": ", error.what(),
                "; save the weights with torch.save(model.state_dict(), path)");
  }
}

}  // namespace

bool looks_like_torch_file(std::string_view start) {
  return Zip::starts(start) ||
         (start.starts_with('\x80') && start.substr(0, 32).find(legacy_magic) != std::string_view::npos);
}

StoredTensors read_torch_weights(std::string_view bytes, const std::string& name) {
  return read_state_dict(bytes, name, TensorCopier(bytes.size()));
}

StoredTensors read_torch_weights(const std::shared_ptr<const MappedFile>& file, const std::string& name) {
  return read_state_dict(file->bytes(), name, TensorCopier(file));
}

}  // namespace trainctl
