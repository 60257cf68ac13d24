#include "engine/compile/op_compiler.h"

#include "dsl/text.h"
#include "engine/compile/expression_compiler.h"
#include "engine/eval/evaluator.h"

namespace rw {
namespace {

using Kind = Syntax::Kind;
using Element = AttributeType::Element;

// One attribute's clauses. An op can restate those of an attribute that it takes from a group.
struct AttributeSyntax {
  const Syntax* name = nullptr;
  const Module* module = nullptr;  // where its type is written
  const Syntax* type = nullptr;
  const Syntax* fallback = nullptr;
  const Syntax* derived = nullptr;
  const Syntax* when = nullptr;
};

const Syntax* clause(const Syntax& parent, Kind kind) {
  const Syntax* found = parent.find(kind);
  return found == nullptr ? nullptr : &found->back();
}

// `axis(rank)` or `axes(rank)`
bool is_axis_type(const Syntax& type) {
  return type.is(Kind::Call) && type.size() == 2 && (type[0].is_name("axis") || type[0].is_name("axes"));
}

class OpCompiler {
 public:
  OpCompiler(Library& library, const Module& module) : library_(library), module_(module), compiler_(library, module) {
    compiler_.may_make_ops = false;
  }

  OpDefinition compile(const Syntax& statement) {
    for (const Syntax* parameter : statement[1].children) sort_parameter(*parameter, module_, false);
    for (const std::string_view name : {"count", "results", "result", "operands"}) {
      compiler_.variables.visible.push_back({name, compiler_.variables.temporary()});
    }
    for (const Syntax* operand : operands_) compiler_.variables.declare_once(*operand->find(Kind::Name));
    for (const AttributeSyntax& attribute : attributes_) {
      compiler_.variables.visible.push_back({attribute.name->text(), compiler_.variables.temporary()});
    }
    for (const Syntax* operand : operands_) definition_.operands.push_back(compile_operand(*operand));
    for (const AttributeSyntax& attribute : attributes_) definition_.attributes.push_back(compile_attribute(attribute));

    for (const Declaration* group : groups_) {
      const Scoped its_module(compiler_.module, group->module);
      read_block(*group->syntax);
    }
    read_block(statement);
    definition_.types = optional_code(clause(statement, Kind::Arrow));
    definition_.value = optional_code(clause(statement, Kind::Default));
    if (const Syntax* options = statement.find(Kind::Options)) read_options(*options);
    definition_.frame_size = compiler_.variables.frame_size();
    return std::move(definition_);
  }

 private:
  Requirement compile_requirement(const Syntax& require) {
    const std::string message =
        require.size() > 1 ? string_value(require[1]) : fmt::format("it needs `{}`", require[0].text());
    return {compiler_.compile(require[0]), library_.arena.text(printable(message))};
  }

  Change compile_change(const Syntax& before) {
    const int opset = before[0].is(Kind::Name) ? std::numeric_limits<int>::max()
                                               : static_cast<int>(compiler_.compile(before[0]).constant.integer);
    if (before[1].is(Kind::Where)) {
      Requirement requirement = compile_requirement(before[1]);
      return {opset, Change::Kind::Require, requirement.message, std::move(requirement.condition)};
    }
    const auto* verb = std::ranges::find(kChangeNames, before[1].text());
    if (verb == kChangeNames.end()) {
      throw Error(before[1].span, fmt::format("unknown change `{}`", before[1].text()),
                  suggestion_or_list(before[1].text(),
                                     std::vector<std::string>(kChangeNames.begin(), kChangeNames.end()), "changes"));
    }
    Change change{opset,
                  static_cast<Change::Kind>(verb - kChangeNames.begin()),
                  {},
                  optional_code(clause(before, Kind::Default))};
    if (change.kind == Change::Kind::Absent || change.kind == Change::Kind::Wraps) return change;
    if (before.size() > 2) change.name = before[2].text();
    const bool is_operand =
        std::ranges::find(definition_.operands, change.name, &OperandDefinition::name) != definition_.operands.end();
    if (!is_operand && (change.kind == Change::Kind::Attribute || definition_.find(change.name) == nullptr)) {
      throw Error(before.span, fmt::format("`{}` needs the name of an operand or an attribute", *verb));
    }
    if (!change.code && change.kind >= Change::Kind::Default) {
      throw Error(before.span, fmt::format("`{}` needs `= value`", *verb));
    }
    return change;
  }

  void read_block(const Syntax& statement) {
    for (const Syntax* part : statement.children) {
      if (part->is(Kind::Let)) definition_.lets.push_back(compiler_.compile_let(*part));
      if (part->is(Kind::Where)) definition_.requirements.push_back(compile_requirement(*part));
      if (part->is(Kind::Before)) definition_.changes.push_back(compile_change(*part));
    }
  }

  std::optional<Code> optional_code(const Syntax* expression) {
    return expression == nullptr ? std::nullopt : std::optional(compiler_.compile(*expression));
  }

  std::optional<AttributeType> attribute_type(const Syntax& type, const Module& module, bool surely_attribute) {
    if (is_axis_type(type) && surely_attribute) return AttributeType{Element::Int32, type[0].is_name("axes")};
    if (type.is(Kind::List) && type.size() == 1) {
      std::optional<AttributeType> element = attribute_type(type[0], module, true);
      if (element) element->is_list = true;
      return element;
    }
    const auto* named = std::ranges::find(kAttributeTypeNames, type.text());
    if (named != kAttributeTypeNames.end() && (surely_attribute || *named != "bool")) {
      return AttributeType{static_cast<Element>(named - kAttributeTypeNames.begin())};
    }
    Declaration* declared = library_.find(module, type.text());
    if (declared != nullptr && declared->is(Kind::Enum)) {
      return AttributeType{Element::Enum, false, &library_.enumeration(*declared)};
    }
    if (!surely_attribute) return std::nullopt;
    std::vector<std::string> known = library_.names_of(module, {Kind::Enum});
    known.insert(known.begin(), kAttributeTypeNames.begin(), kAttributeTypeNames.end());
    throw Error(type.span, fmt::format("unknown attribute type `{}`", printable(type.text())),
                suggestion_or_list(type.text(), known, "types"));
  }

  // A parameter is an attribute if it has a default or an attribute's type, or follows one.
  void sort_parameter(const Syntax& parameter, const Module& module, bool in_group) {
    const Syntax& name = *parameter.find(Kind::Name);
    if (parameter[0].text() == "**") return add_group(name, in_group);
    AttributeSyntax added{&name,
                          &module,
                          clause(parameter, Kind::Annotation),
                          clause(parameter, Kind::Default),
                          clause(parameter, Kind::Derived),
                          clause(parameter, Kind::When)};
    const bool surely_operand = parameter[0].is(Kind::Token) || parameter.find(Kind::Optional) != nullptr;
    if (surely_operand && (in_group || !attributes_.empty())) {
      throw Error(parameter.span, "operands come before attributes");
    }
    if (surely_operand || (!in_group && attributes_.empty() && added.fallback == nullptr && added.derived == nullptr &&
                           (added.type == nullptr || !attribute_type(*added.type, module, false)))) {
      operands_.push_back(&parameter);
      return;
    }
    const auto earlier =
        std::ranges::find(attributes_, name.text(), [](const AttributeSyntax& a) { return a.name->text(); });
    if (earlier == attributes_.end()) {
      attributes_.push_back(added);
      return;
    }
    // Restated bare, it loses its default and so becomes required.
    if (added.fallback == nullptr && (added.when != nullptr || added.type != nullptr)) {
      added.fallback = earlier->fallback;
    }
    if (added.type == nullptr) std::tie(added.type, added.module) = std::tie(earlier->type, earlier->module);
    *earlier = added;
  }

  void add_group(const Syntax& name, bool in_group) {
    if (!is_capitalised(name.text())) {
      definition_.takes_other_attributes = true;
      return;
    }
    const Declaration* group = in_group ? nullptr : library_.find(module_, name.text());
    if (group == nullptr || !group->is(Kind::Attributes)) {
      throw Error(name.span, fmt::format("unknown group of attributes `{}`", name.text()),
                  suggestion(name.text(), library_.names_of(module_, {Kind::Attributes})));
    }
    groups_.push_back(group);
    for (const Syntax* parameter : (*group->syntax)[1].children) sort_parameter(*parameter, *group->module, true);
  }

  void add_operand_types(const Syntax& type, OperandDefinition& operand) {
    if (type.is(Kind::Alternative)) {
      for (const Syntax* choice : type.children) add_operand_types(*choice, operand);
    } else if (is_axis_type(type)) {
      operand.axis_rank = compiler_.compile(type[1]);
    } else {
      operand.types.push_back(compiler_.compile(type));
    }
  }

  OperandDefinition compile_operand(const Syntax& parameter) {
    OperandDefinition operand{parameter.find(Kind::Name)->text(), parameter.find(Kind::Optional) != nullptr,
                              parameter[0].is(Kind::Token)};
    if (operand.variadic && definition_.most_operands() == SIZE_MAX) {
      throw Error(parameter.span, "an op has at most one list of operands");
    }
    if (const Syntax* type = clause(parameter, Kind::Annotation)) add_operand_types(*type, operand);
    operand.fallback = optional_code(clause(parameter, Kind::Default));
    return operand;
  }

  AttributeDefinition compile_attribute(const AttributeSyntax& syntax) {
    AttributeDefinition attribute{syntax.name->text()};
    if (syntax.type != nullptr) {
      attribute.type = attribute_type(*syntax.type, *syntax.module, true).value_or(AttributeType());
    }
    if (syntax.type != nullptr && is_axis_type(*syntax.type)) {
      attribute.axis_rank = compiler_.compile((*syntax.type)[1]);
    }
    if (syntax.derived != nullptr) {
      attribute.derived = compiler_.compile(*syntax.derived);
      attribute.restates_results = std::ranges::any_of(
          names_in(*syntax.derived), [](std::string_view name) { return name.starts_with("result"); });
    } else if (syntax.fallback != nullptr) {
      const Datum* member = attribute.type.enumeration == nullptr
                                ? nullptr
                                : find_attribute(attribute.type.enumeration->members, syntax.fallback->text());
      attribute.default_value =
          member != nullptr ? constant_code(*member, syntax.fallback->span) : compiler_.compile(*syntax.fallback);
    }
    attribute.when = optional_code(syntax.when);
    return attribute;
  }

  void read_options(const Syntax& options) {
    const std::vector<std::string> traits(kTraitNames.begin(), kTraitNames.end());
    for (const Syntax* option : options.children) {
      if (option->is(Kind::Keyword)) {
        const Syntax& name = (*option)[0];
        std::optional<Code>* const target = name.is_name("version")   ? &definition_.version
                                            : name.is_name("usually") ? &definition_.usual_type
                                            : name.is_name("passes")  ? &definition_.passed_types
                                                                      : nullptr;
        if (target == nullptr) {
          throw Error(name.span, "an op's options with a value are `version=`, `usually=` and `passes=`");
        }
        *target = compiler_.compile((*option)[1]);
      } else if (!module_.standard && std::ranges::find(traits, option->text()) == traits.end()) {
        const std::string hint = suggestion(option->text(), traits);
        if (!hint.empty()) throw Error(option->span, fmt::format("unknown tag `{}`", option->text()), hint);
      }
    }
  }

  Library& library_;
  const Module& module_;
  ExpressionCompiler compiler_;
  OpDefinition definition_;
  std::vector<const Syntax*> operands_;
  std::vector<const Declaration*> groups_;
  std::vector<AttributeSyntax> attributes_;
};

}  // namespace

OpDefinition compile_op(Library& library, const Module& module, const Syntax& statement) {
  return OpCompiler(library, module).compile(statement);
}

}  // namespace rw
