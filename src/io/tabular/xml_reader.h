#pragma once

#include <exception>
#include <memory>
#include <string>
#include <string_view>

struct XML_ParserStruct;  // NOLINT(readability-identifier-naming): Expat's name

namespace trainctl {

class XmlAttributes {
 public:
  explicit XmlAttributes(const char** names_and_values) : items_(names_and_values) {}

  /// Empty if there is none of that name.
  std::string_view operator[](std::string_view name) const;

 private:
  const char** items_;
};

/// Walks an XML text with Expat, a block at a time. Names come without their namespaces.
class XmlReader {
 public:
  /// `xml` must outlive it. `place` is for errors.
  XmlReader(std::string_view xml, std::string place);
  XmlReader(XmlReader&&) = delete;
  virtual ~XmlReader() = default;

  /// False if nothing was left.
  bool read_block();
  void read_all();

 protected:
  virtual void open(std::string_view name, const XmlAttributes& attributes) = 0;
  /// `text` is that since the last tag.
  virtual void close(std::string_view /*name*/, const std::string& /*text*/) {}

 private:
  void guarded(const auto& action);

  std::string_view rest_;
  std::string place_;
  std::unique_ptr<XML_ParserStruct, void (*)(XML_ParserStruct*)> parser_;
  std::string text_;
  std::exception_ptr failure_;
};

}  // namespace trainctl
