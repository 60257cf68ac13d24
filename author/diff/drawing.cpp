#include "author/diff/drawing.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "author/diff/layout.h"
#include "author/diff/listing.h"
#include "dsl/text.h"
#include "engine/text/notation.h"

namespace rw::diff {
namespace {

// The page's drawings use a monospaced font of 12 pixels.
constexpr double kCharacterWidth = 7.25;
constexpr double kLineHeight = 16;
constexpr double kPadding = 8;
constexpr size_t kLongestCaption = 39;

struct Caption {
  std::string_view style;
  std::string text;
};

struct Card {
  VertexId id;  // None for a constant that stands alone
  std::string_view style;
  std::vector<Caption> captions;
};

class Drawer {
 public:
  Drawer(const Difference& difference, const Region& region, Side side)
      : difference_(difference), region_(region), side_(side), outline_(difference[side]) {}

  std::string run() {
    choose_cards();
    std::vector<Box> boxes;
    for (const Card& card : cards_) {
      size_t longest = 0;
      for (const Caption& caption : card.captions) {
        longest = std::max(longest, character_count(shortened(caption.text, kLongestCaption)));
      }
      boxes.push_back({static_cast<double>(longest) * kCharacterWidth + 2.5 * kPadding,
                       static_cast<double>(card.captions.size()) * kLineHeight + 1.5 * kPadding});
    }
    connect_cards();
    const Point size = lay_out(boxes, arrows_);
    if (cards_.empty()) return "<p class=\"note\">nothing</p>";
    std::string svg =
        fmt::format(R"(<svg role="img" width="{0:.0f}" viewBox="0 0 {0:.0f} {1:.0f}" style="min-width:{2:.0f}px">)",
                    size.x, size.y, size.x * 0.7);
    for (size_t i = 0; i < arrows_.size(); ++i) svg += path_of(arrows_[i], is_dashed_[i]);
    for (size_t i = 0; i < cards_.size(); ++i) svg += element_of(cards_[i], boxes[i]);
    return svg + "</svg>";
  }

 private:
  bool has_card(VertexId id) const { return std::ranges::find(cards_, id, &Card::id) != cards_.end(); }

  Card neighbour(VertexId id) const {
    const Vertex& vertex = outline_[id];
    Card card{id, "near", {{"op", outline_.notation(vertex.op)}}};
    if (!vertex.name.empty()) card.captions.push_back({"name", printable(vertex.name)});
    return card;
  }

  Card member(VertexId id) const {
    constexpr size_t kMostDetails = 8;
    const Vertex& vertex = outline_[id];
    Card card = neighbour(id);
    if (difference_.fates[side_][id] == Fate::Anchor) return card;
    card.style = side_ == kBefore ? "gone" : "come";
    const VertexId twin_id = difference_.twins[side_][id];
    const Outline& other = difference_[opposite(side_)];
    const Vertex* twin = twin_id == VertexId::None ? nullptr : &other[twin_id];
    std::vector<Caption> details;
    const auto add = [&](bool differs, std::string text) {
      details.push_back({differs ? "differs" : "detail", std::move(text)});
    };
    for (const Operand& operand : vertex.operands) {
      if (operand.content == 0) continue;
      add(twin != nullptr && std::ranges::count(twin->operands, operand.content, &Operand::content) == 0,
          constant_text(outline_, operand.value));
    }
    for (const Setting& setting : vertex.settings) {
      const bool differs = has_changed(difference_, side_, id, setting);
      if (differs || !setting.is_default) add(differs, printable(setting.name) + "=" + setting.text);
    }
    const auto add_type = [&](const Type* type, const Type* of_twin) {
      add(of_twin != nullptr && key_of(*type) != key_of(*of_twin), "→ " + notation(*outline_.graph, type));
    };
    if (vertex.output_type != nullptr) add_type(vertex.output_type, twin == nullptr ? nullptr : twin->output_type);
    for (size_t i = 0; i < vertex.results.size(); ++i) {
      add_type(outline_[vertex.results[i]].type,
               twin != nullptr && i < twin->results.size() ? other[twin->results[i]].type : nullptr);
    }
    if (details.size() > kMostDetails) {
      std::ranges::stable_partition(details, [](const Caption& caption) { return caption.style == "differs"; });
      details[kMostDetails - 1] = {"name", fmt::format("and {} more", details.size() - kMostDetails + 1)};
      details.resize(kMostDetails);
    }
    std::ranges::move(details, std::back_inserter(card.captions));
    return card;
  }

  // The neighbours are those of the values that enter and leave, so a side that has lost all its ops shows them too.
  void choose_cards() {
    constexpr size_t kMostNeighbours = 4;
    for (const VertexId id : region_.vertices[side_]) cards_.push_back(member(id));
    std::array<size_t, 2> counts{};
    const auto add = [&](VertexId id, bool reads) {
      if (id == VertexId::None || outline_[id].role == Vertex::Role::Scope || has_card(id)) return;
      if (counts[reads ? 1 : 0]++ < kMostNeighbours) cards_.push_back(neighbour(id));
    };
    for (const VertexId id : region_.vertices[side_]) {
      for (const Link& link : outline_[id].links) add(link.to, false);
      for (const Link& link : outline_[id].users) add(link.to, true);
    }
    for (const ValueId old : side_ == kAfter ? region_.replaced : std::vector<ValueId>()) {
      const ValueId value = difference_.counterparts[old];
      add(outline_.maker(value), false);
      for (const Link& link : difference_[kBefore][difference_[kBefore].maker(old)].users) {
        add(difference_.twins[kBefore][link.to], true);
      }
      if (outline_[value].is_stored()) constants_.push_back(value);
    }
    std::ranges::sort(cards_, {}, [&](const Card& card) { return outline_[card.id].rank; });
    for (const ValueId value : std::views::reverse(constants_)) {
      cards_.insert(cards_.begin(),
                    {VertexId::None, "come", {{"op", "constant"}, {"detail", constant_text(outline_, value)}}});
    }
  }

  void connect_cards() {
    const auto connect = [&](size_t from, size_t to, bool is_dashed) {
      if (from == to) return;
      arrows_.push_back({from, to});
      is_dashed_.push_back(is_dashed);
    };
    constexpr size_t kMostArrows = 200;
    for (size_t to = constants_.size(); to < cards_.size(); ++to) {
      for (const Link& link : outline_[cards_[to].id].links) {
        const size_t from = std::ranges::find(cards_, link.to, &Card::id) - cards_.begin();
        if (from < cards_.size() && arrows_.size() < kMostArrows) connect(from, to, !link.is_operand());
      }
      for (size_t from = 0; from < constants_.size(); ++from) {
        if (std::ranges::count(outline_[cards_[to].id].operands, constants_[from], &Operand::value) > 0) {
          connect(from, to, false);
        }
      }
    }
  }

  static std::string path_of(const Arrow& arrow, bool is_dashed) {
    std::string steps;
    for (size_t i = 0; i < arrow.path.size(); i += 2) {
      const Point& from = arrow.path[i];
      const Point& to = arrow.path[i + 1];
      steps += fmt::format("{0}{1:.0f} {2:.0f}C{1:.0f} {5:.0f} {3:.0f} {5:.0f} {3:.0f} {4:.0f}", i == 0 ? 'M' : 'L',
                           from.x, from.y, to.x, to.y, (from.y + to.y) / 2);
    }
    const Point& tip = arrow.path.back();
    return fmt::format(R"(<path class="{}" d="{}"/><path class="tip" d="M{:.0f} {:.0f}l-3.5 {}h7z"/>)",
                       is_dashed ? "wait" : "flow", steps, tip.x, tip.y, tip.y >= arrow.path[0].y ? -6 : 6);
  }

  static std::string element_of(const Card& card, const Box& box) {
    std::string whole;
    std::string texts;
    double baseline = box.y + kPadding / 4;
    for (const Caption& caption : card.captions) {
      whole += caption.text + "\n";
      texts += fmt::format(R"(<text class="{}" x="{:.0f}" y="{:.0f}">{}</text>)", caption.style, box.x,
                           baseline += kLineHeight, escaped(shortened(caption.text, kLongestCaption)));
    }
    return fmt::format(
        R"(<g class="{}"><title>{}</title><rect x="{:.0f}" y="{:.0f}" width="{:.0f}" height="{:.0f}" rx="6"/>{}</g>)",
        card.style, escaped(whole), box.x - box.width / 2, box.y, box.width, box.height, texts);
  }

  const Difference& difference_;
  const Region& region_;
  Side side_;
  const Outline& outline_;
  std::vector<Card> cards_;
  std::vector<ValueId> constants_;  // the first cards show these
  std::vector<Arrow> arrows_;
  std::vector<bool> is_dashed_;
};

}  // namespace

std::string escaped(std::string_view text) {
  return absl::StrReplaceAll(std::string(text),
                             {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

std::string drawing_of(const Difference& difference, const Region& region, Side side) {
  return Drawer(difference, region, side).run();
}

}  // namespace rw::diff
