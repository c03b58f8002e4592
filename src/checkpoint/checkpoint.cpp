#include "checkpoint/checkpoint.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "base/machine.h"
#include "base/mapped_file.h"
#include "checkpoint/data_record.h"
#include "checkpoint/preprocessing.h"
#include "checkpoint/shards.h"
#include "io/files/archive.h"
#include "io/files/digest.h"
#include "io/files/json_tree.h"
#include "io/tensors/torch_file.h"
#include "text/tokenizer/tokenizer_sources.h"

namespace trainctl {
namespace {

using nlohmann::json;

constexpr std::string_view archive_member = "checkpoint.safetensors";
constexpr std::string_view composer_member = "composer_states.pt";
constexpr std::string_view asset_prefix = "asset.";

/// Covers the metadata, and each tensor's name, type and shape, so that no flipped bit goes unnoticed.
std::string header_checksum(const Metadata& metadata, const StoredTensors& tensors) {
  std::string text;
  for (const auto& [key, value] : metadata) {
    if (key != "header_checksum") text += cat(key, '\0', value, '\0');
  }
  for (const auto& [name, tensor] : tensors) text += cat(name, '\0', tensor.dtype, '\0', join(tensor.shape, ","), '\0');
  return xxh3(text);
}

Metadata encode(const Checkpoint& checkpoint) {
  json clock;
  for (const auto& [name, counter] : clock_counters) clock[name] = checkpoint.clock.*counter;
  json checksums = json::object();
  for (const auto& [name, tensor] : checkpoint.tensors) checksums[name] = tensor.bytes.checksum();
  const json run = {
      {"name", checkpoint.run_name}, {"started_at", checkpoint.started_at}, {"weights_only", checkpoint.weights_only}};
  Metadata metadata = {{"format_version", cat(checkpoint.format_version)},
                       {"recipe", checkpoint.recipe},
                       {"run", run.dump()},
                       {"clock", clock.dump()},
                       {"preprocessing", preprocessing_to_json(checkpoint.data)},
                       {"state", json(checkpoint.state).dump()},
                       {"aliases", json(checkpoint.aliases).dump()},
                       {"checksums", checksums.dump()}};
  if (checkpoint.data_record) metadata["data"] = data_record_to_json(*checkpoint.data_record);
  if (!checkpoint.shards.empty()) {
    metadata["shards"] = json{{"rank", checkpoint.shard}, {"files", checkpoint.shards}}.dump();
  }
  if (!checkpoint.slices.empty()) {
    json slices;
    for (const auto& [name, slice] : checkpoint.slices) slices[name] = {slice.first_row, slice.total_rows};
    metadata["slices"] = slices.dump();
  }
  metadata["header_checksum"] = header_checksum(metadata, checkpoint.tensors);
  return metadata;
}

/// Each must be another plain name, since files are looked for, downloaded and removed by them.
bool are_shard_names(const std::vector<std::string>& names) {
  constexpr std::size_t most_shards = 65'536;
  const auto is_plain = [](const std::string& name) {
    return name.find_first_not_of('.') != std::string::npos &&
           std::ranges::none_of(name, [](unsigned char character) { return character == '/' || character < ' '; });
  };
  return names.size() <= most_shards && std::ranges::all_of(names, is_plain) &&
         std::set(names.begin(), names.end()).size() == names.size();
}

/// `standard_json` keeps the nesting within what the stack can copy.
json parsed(const Metadata& metadata, const char* key) { return json::parse(standard_json(metadata.at(key))); }

Checkpoint decode(const Metadata& metadata) {
  const auto field = [&](const char* key) { return parsed(metadata, key); };
  const json run = field("run");

  Checkpoint checkpoint{.format_version = metadata.at("format_version") == "1" ? 1 : checkpoint_format_version,
                        .recipe = metadata.at("recipe"),
                        .run_name = run.at("name"),
                        .started_at = run.at("started_at"),
                        .weights_only = run.at("weights_only"),
                        .data = preprocessing_from_json(metadata.at("preprocessing")),
                        .aliases = field("aliases")};
  if (metadata.contains("data")) checkpoint.data_record = data_record_from_json(metadata.at("data"));
  if (metadata.contains("shards")) {
    field("shards").at("files").get_to(checkpoint.shards);
    field("shards").at("rank").get_to(checkpoint.shard);
    if (checkpoint.shard < 0 || checkpoint.shard >= std::ssize(checkpoint.shards) ||
        !are_shard_names(checkpoint.shards)) {
      throw std::out_of_range("a bad list of shards");
    }
  }
  const json slices = metadata.contains("slices") ? field("slices") : json::object();
  for (const auto& [name, slice] : slices.items()) checkpoint.slices[name] = {slice.at(0), slice.at(1)};
  const json clock = field("clock");
  for (const auto& [name, counter] : clock_counters) {
    checkpoint.clock.*counter = clock.at(name);
    if (checkpoint.clock.*counter < 0) throw std::out_of_range("a negative counter");
  }
  const json state = field("state");
  for (const auto& [component, numbers] : state.items()) {
    for (const auto& [name, value] : numbers.items()) {
      checkpoint.state[component][name] = value.is_null() ? std::nan("") : value.get<double>();
    }
  }
  return checkpoint;
}

Error damaged(const std::string& name, const auto&... cause) {
  return Error(ExitCode::bad_data, name, ": ", cause..., "; copy it again, or use another checkpoint");
}

Checkpoint from_weights(StoredTensors weights) {
  Checkpoint checkpoint{.format_version = 0, .weights_only = true};
  for (auto& [name, tensor] : weights) checkpoint.tensors["model." + name] = std::move(tensor);
  return checkpoint;
}

/// Gives the tensors of a file whose header has been read. Null if they are not wanted.
using TensorsOf = std::function<StoredTensors(SafetensorsReader&)>;

Checkpoint read_from(ByteSource& source, const std::string& name, const TensorsOf& tensors_of, Verify verify) {
  SafetensorsReader reader(source, name);
  const Metadata& metadata = reader.metadata();
  const auto version = metadata.find("format_version");
  if (version == metadata.end() && !metadata.contains("header_checksum")) {
    return from_weights(tensors_of ? tensors_of(reader) : StoredTensors());
  }
  if (version != metadata.end() && std::strtoll(version->second.c_str(), nullptr, 10) > checkpoint_format_version) {
    throw NewerFormat(ExitCode::bad_data, name, ": has format_version ", version->second,
                      ", and this release reads up to ", checkpoint_format_version, "; upgrade trainctl");
  }
  try {
    if (metadata.at("header_checksum") != header_checksum(metadata, reader.layout())) {
      throw damaged(name, "its header fails its checksum");
    }
    Checkpoint checkpoint = decode(metadata);
    if (tensors_of) checkpoint.tensors = tensors_of(reader);
    if (verify == Verify::header) return checkpoint;
    const json checksums = parsed(metadata, "checksums");
    for (const auto& [key, tensor] : checkpoint.tensors) {
      if (checksums.at(key) != tensor.bytes.checksum()) throw damaged(name, key, " fails its checksum");
    }
    return checkpoint;
  } catch (const json::exception&) {
    throw damaged(name, "its header is damaged");
  } catch (const std::out_of_range&) {
    throw damaged(name, "its header is damaged");
  }
}

Checkpoint read_mapped(const fs::path& path, const std::string& name, Verify verify) {
  const auto file = std::make_shared<const MappedFile>(path);
  MemorySource source(file->bytes());
  const auto in_file = [&](SafetensorsReader& reader) { return reader.tensors_in(source.rest(), file); };
  Checkpoint checkpoint = read_from(source, name, in_file, verify);
  checkpoint.file = fs::absolute(path);
  return checkpoint;
}

Checkpoint read_file(const fs::path& path, const std::string& name, bool with_tensors, Verify verify) {
  const std::string start = File::to_read(path, ExitCode::bad_data).take(512);
  // A header's length can by chance spell an archive's magic number.
  const bool is_bare = looks_like_safetensors(start);
  if (!is_bare && looks_like_torch_file(start)) {
    if (!with_tensors) return from_weights({});
    Checkpoint checkpoint = from_weights(read_torch_weights(std::make_shared<const MappedFile>(path), name));
    checkpoint.file = fs::absolute(path);
    return checkpoint;
  }
  if (start.empty()) throw damaged(name, "the file is empty");
  if (start.size() > 8 && start[8] != '{' && start.find('\0') == std::string::npos && !looks_like_archive(start)) {
    throw Error(ExitCode::bad_data, name, ": is text or data, not a checkpoint; name one, or the folder of a run");
  }
  if (is_bare || !looks_like_archive(start)) {
    if (with_tensors) return read_mapped(path, name, verify);
    File file = File::to_read(path, ExitCode::bad_data);
    return read_from(file, name, nullptr, Verify::header);
  }
  ArchiveReader archive(path);
  std::optional<std::string> member = archive.next();
  while (member && member != archive_member && fs::path(*member).filename() != composer_member) member = archive.next();
  if (!member) throw damaged(name, "the archive holds neither ", archive_member, " nor ", composer_member);
  if (with_tensors) {
    require_memory(static_cast<double>(archive.member_size()), cat(name, ": reading it"), "unpack it first");
  }
  if (member != archive_member) {
    return from_weights(with_tensors ? read_torch_weights(archive.take(std::string::npos), name) : StoredTensors());
  }
  return read_from(archive, name, with_tensors ? &SafetensorsReader::read_tensors : TensorsOf(), verify);
}

}  // namespace

DataInfo Checkpoint::trained_on() const {
  DataInfo whole = data;
  if (data.kind == DataKind::text) whole.text.tokenizer = stored_tokenizer(assets(), format_version == 1);
  return whole;
}

Assets Checkpoint::assets() const {
  Assets files;
  for (const auto& [name, tensor] : tensors) {
    if (name.starts_with(asset_prefix)) files[name.substr(asset_prefix.size())] = tensor.bytes.str();
  }
  return files;
}

void Checkpoint::add(const Assets& files) {
  for (const auto& [name, bytes] : files) tensors[cat(asset_prefix, name)] = {"U8", {std::ssize(bytes)}, bytes};
}

Numbers Checkpoint::numbers(const std::string& component) const {
  return state.contains(component) ? state.at(component) : Numbers{};
}

double Checkpoint::number(const std::string& component, std::string_view name, double otherwise) const {
  const Numbers all = numbers(component);
  const auto value = all.find(name);
  return value == all.end() ? otherwise : value->second;
}

void write_checkpoint(const Checkpoint& checkpoint, const fs::path& path, const std::function<void()>& before_naming) {
  const SafetensorsWriter contents(checkpoint.tensors, encode(checkpoint));
  AtomicFile file(path);
  if (const std::string_view suffix = archive_suffix(path.native()); suffix.empty()) {
    contents.write(file);
  } else {
    ArchiveWriter archive(file, suffix, std::string(archive_member), contents.size());
    contents.write(archive);
    archive.finish();
  }
  before_naming();
  file.commit();
}

Checkpoint read_checkpoint(const fs::path& path, const std::string& shown_as, Verify verify) {
  const std::string name = shown_as.empty() ? path.native() : shown_as;
  return with_all_shards(read_checkpoint_file(path, name, verify), path, name, verify);
}

Checkpoint read_checkpoint_file(const fs::path& path, const std::string& shown_as, Verify verify) {
  return read_file(path, shown_as, true, verify);
}

std::string header_bytes(const Checkpoint& checkpoint) {
  return checkpoint.format_version == 0 ? "" : json(encode(checkpoint)).dump();
}

Checkpoint from_header_bytes(std::string_view bytes) {
  return bytes.empty() ? from_weights({}) : decode(json::parse(bytes).get<Metadata>());
}

Checkpoint read_checkpoint_header(const fs::path& path) { return read_file(path, path, false, Verify::header); }

}  // namespace trainctl
