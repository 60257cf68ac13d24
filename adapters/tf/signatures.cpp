#include "adapters/tf/signatures.h"

#include <fmt/format.h>

#include <charconv>

#include "adapters/adapter.h"
#include "adapters/tf/attributes.h"
#include "adapters/tf/op_table.h"
#include "dsl/text.h"

namespace rw::tf {
namespace {

// Takes the text before the separator off `rest`.
std::string_view next(std::string_view& rest, char separator) {
  const std::string_view part = rest.substr(0, rest.find(separator));
  rest.remove_prefix(std::min(part.size() + 1, rest.size()));
  return part;
}

int64_t number(std::string_view text) {
  int64_t value = 0;
  std::from_chars(text.begin(), text.end(), value);
  return value;
}

std::vector<Argument> arguments_in(std::string_view text) {
  std::vector<Argument> arguments;
  while (!text.empty()) {
    std::string_view parts = next(text, ' ');
    const auto part = [&] { return next(parts, ':'); };
    arguments.push_back({part(), part(), number(part()), part(), number(part()), part()});
  }
  return arguments;
}

std::vector<Argument> arguments_of(std::string_view definition, uint32_t field) {
  using F = ArgumentFields;
  std::vector<Argument> arguments;
  for (const std::string_view bytes : all_of(definition, field)) {
    arguments.push_back({bytes_of(bytes, F::kName), bytes_of(bytes, F::kTypeAttr), integer_of(bytes, F::kType),
                         bytes_of(bytes, F::kNumberAttr), 1, bytes_of(bytes, F::kTypeListAttr)});
  }
  return arguments;
}

}  // namespace

Ports ports_of(std::span<const Argument> arguments, std::span<const Attribute> attributes,
               std::optional<size_t> total) {
  constexpr int64_t kMostPorts = 1 << 20;
  const bool is_counted = total && std::ranges::count_if(arguments, &Argument::is_list) == 1;
  Ports ports;
  for (const Argument& argument : arguments) {
    const auto stated = [&](std::string_view name) {
      return name.empty() ? nullptr : find_attribute(attributes, name);
    };
    const Datum* type = stated(argument.type_attribute);
    const Datum* number = stated(argument.count_attribute);
    const Datum* list = stated(argument.list_attribute);
    const std::span<const Datum> types =
        list != nullptr && list->is(Datum::Kind::List) ? list->list() : std::span<const Datum>();
    const int64_t count = !argument.is_list()               ? 1
                          : is_counted                      ? static_cast<int64_t>(*total + 1 - arguments.size())
                          : number != nullptr               ? (number->is(Datum::Kind::Int) ? number->integer : -1)
                          : argument.list_attribute.empty() ? argument.count
                                                            : std::ssize(types);
    if (count < 0 || count > kMostPorts) {
      throw FormatError(fmt::format("it cannot have {} of {}", count, quote(argument.name)));
    }
    for (uint32_t i = 0; i < count; ++i) {
      ports.push_back({&argument, i,
                       i < types.size()  ? code_in(types[i])
                       : type != nullptr ? code_in(*type)
                                         : argument.code});
    }
  }
  return ports;
}

std::string_view Signatures::line_of(std::string_view op) {
  // The lines are sorted by name.
  for (std::string_view rest = kOpTable; rest.size() > 1;) {
    const size_t start = rest.rfind('\n', (rest.size() - 1) / 2) + 1;
    const std::string_view line = rest.substr(start, rest.find('\n', start) - start);
    const std::string_view name = line.substr(0, line.find('|'));
    if (name == op) return line;
    rest = name < op ? rest.substr(start + line.size()) : rest.substr(0, start);
  }
  return {};
}

void Signatures::add(std::string_view definition) {
  const std::string_view name = bytes_of(definition, OpFields::kName);
  if (is_built_in(name)) return;
  known_[name] = {arguments_of(definition, OpFields::kInputArg),
                  arguments_of(definition, OpFields::kOutputArg),
                  {},
                  integer_of(definition, OpFields::kIsStateful) != 0};
}

const Signature* Signatures::find(std::string_view op) {
  const auto [known, is_new] = known_.try_emplace(op);
  std::optional<Signature>& signature = known->second;
  if (std::string_view line = is_new ? line_of(op) : ""; !next(line, '|').empty()) {
    signature = {arguments_in(next(line, '|')), arguments_in(next(line, '|'))};
    for (std::string_view names = next(line, '|'); !names.empty();) {
      signature->shape_attributes.push_back(next(names, ' '));
    }
    signature->is_stateful = !line.empty();
  }
  return signature ? &*signature : nullptr;
}

}  // namespace rw::tf
