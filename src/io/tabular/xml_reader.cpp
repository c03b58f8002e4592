#include "io/tabular/xml_reader.h"

#include <expat.h>

#include "base/error.h"

namespace trainctl {

namespace {

std::string_view local_name(std::string_view name) { return name.substr(name.find(':') + 1); }

}  // namespace

std::string_view XmlAttributes::operator[](std::string_view name) const {
  for (const char** item = items_; *item != nullptr; item += 2) {
    if (local_name(item[0]) == name) return item[1];
  }
  return {};
}

/// No exception may pass through Expat.
void XmlReader::guarded(const auto& action) {
  try {
    if (!failure_) action();
  } catch (...) {
    failure_ = std::current_exception();
  }
  text_.clear();
}

XmlReader::XmlReader(std::string_view xml, std::string place)
    : rest_(xml), place_(std::move(place)), parser_(XML_ParserCreate(nullptr), XML_ParserFree) {
  XML_SetUserData(parser_.get(), this);
  XML_SetStartElementHandler(parser_.get(), [](void* data, const char* name, const char** attributes) {
    auto& reader = *static_cast<XmlReader*>(data);
    reader.guarded([&] { reader.open(local_name(name), XmlAttributes(attributes)); });
  });
  XML_SetEndElementHandler(parser_.get(), [](void* data, const char* name) {
    auto& reader = *static_cast<XmlReader*>(data);
    reader.guarded([&] { reader.close(local_name(name), reader.text_); });
  });
  XML_SetCharacterDataHandler(parser_.get(), [](void* data, const char* text, int length) {
    static_cast<XmlReader*>(data)->text_.append(text, static_cast<std::size_t>(length));
  });
}

bool XmlReader::read_block() {
  if (rest_.empty()) return false;
  const std::string_view block = rest_.substr(0, 1U << 16U);
  rest_.remove_prefix(block.size());
  const XML_Status status =
      XML_Parse(parser_.get(), block.data(), static_cast<int>(block.size()), static_cast<int>(rest_.empty()));
  if (failure_) std::rethrow_exception(failure_);
  if (status == XML_STATUS_ERROR) {
    throw Error(ExitCode::bad_data, place_, ": is damaged (", XML_ErrorString(XML_GetErrorCode(parser_.get())),
                "); save or copy it again");
  }
  return true;
}

void XmlReader::read_all() {
  while (read_block()) {
  }
}

}  // namespace trainctl
