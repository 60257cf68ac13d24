#include "author/diff/page.h"

#include <absl/container/flat_hash_map.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "author/diff/drawing.h"
#include "dsl/text.h"

namespace rw::diff {
namespace {

constexpr size_t kDrawnInGroup = 3;
constexpr size_t kDrawnInAll = 240;
constexpr size_t kLargestDrawn = 40;  // vertices on one side
constexpr size_t kOpenGroups = 12;
constexpr size_t kGroupsInSummary = 40;
constexpr size_t kMostLines = 2000;  // in one listing

constexpr std::string_view kStyle = R"(
:root { color-scheme: light dark; --page: #f6f7f9; --panel: #fff; --ink: #1c2128; --faint: #646d79; --line: #d9dee5;
  --flow: #8b95a1; --gone: #c4302f; --gone-fill: #fff0ef; --come: #1b7c3b; --come-fill: #e9f9ee; --bar: #5578c9; }
@media (prefers-color-scheme: dark) { :root { --page: #0f1318; --panel: #181d24; --ink: #e3e8ee; --faint: #939daa;
  --line: #313944; --flow: #6f7a88; --gone: #ff8a82; --gone-fill: #38201f; --come: #5fd482; --come-fill: #16301f;
  --bar: #7f9fe8; } }
* { box-sizing: border-box; }
body { max-width: 1180px; margin: 0 auto; padding: 24px 20px 60px; background: var(--page); color: var(--ink);
  font: 15px/1.45 system-ui, sans-serif; overflow-wrap: anywhere; }
h1 { margin: 0; font-size: 21px; }
a { color: inherit; text-decoration: none; }
a:hover { text-decoration: underline; }
.note { margin: 4px 0 12px; color: var(--faint); }
nav, .group { margin: 14px 0; border: 1px solid var(--line); border-radius: 10px; background: var(--panel); }
nav { display: grid; grid-template-columns: auto fit-content(65%) 1fr; gap: 4px 14px; align-items: center; padding: 12px 18px; }
nav b { text-align: right; font-variant-numeric: tabular-nums; }
nav i { height: 8px; min-width: 3px; border-radius: 4px; background: var(--bar); }
nav .note { grid-column: 1 / -1; margin: 0; }
summary { cursor: pointer; }
.group > summary { padding: 11px 18px; font-weight: 600; }
.group > summary span { margin-left: 8px; color: var(--faint); font-weight: 400; }
section { padding: 12px 18px; border-top: 1px solid var(--line); }
section > .note { margin: 0; font-size: 13px; }
section summary { color: var(--faint); font-size: 13px; }
.sides { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(100%, 320px), 1fr)); gap: 16px; margin: 8px 0; }
figure { margin: 0; overflow-x: auto; text-align: center; }
figcaption { color: var(--faint); font-size: 11px; letter-spacing: .08em; text-transform: uppercase; }
svg { max-width: 100%; }
svg, pre { font: 12px/1.5 ui-monospace, "DejaVu Sans Mono", Menlo, Consolas, monospace; }
pre { max-height: 32em; margin: 6px 0; overflow: auto; overflow-wrap: normal; }
del, ins { display: block; width: max-content; min-width: 100%; text-decoration: none; }
del { background: var(--gone-fill); color: var(--gone); }
ins { background: var(--come-fill); color: var(--come); }
text { fill: var(--ink); text-anchor: middle; }
.near { --own: var(--line); --fill: var(--panel); }
.gone { --own: var(--gone); --fill: var(--gone-fill); }
.come { --own: var(--come); --fill: var(--come-fill); }
rect { fill: var(--fill); stroke: var(--own); stroke-width: 1.2; }
.op, .differs { font-weight: 700; }
.name, .near text { fill: var(--faint); }
.differs { fill: var(--own); }
.flow, .wait { fill: none; stroke: var(--flow); stroke-width: 1.2; }
.wait { stroke-dasharray: 4 3; }
.tip { fill: var(--flow); }
)";

std::string listing(std::span<const Line> lines, size_t all) {
  std::string html = "<pre>";
  for (const Line& line : lines.first(std::min(lines.size(), kMostLines))) {
    html += line.sign == ' '
                ? escaped(line.text) + "\n"
                : fmt::format("<{0}>{1} {2}</{0}>", line.sign == '-' ? "del" : "ins", line.sign, escaped(line.text));
  }
  if (all > kMostLines) html += fmt::format("and {} more, which `rewrite diff --all` prints", all - kMostLines);
  return html + "</pre>";
}

class PageWriter {
 public:
  PageWriter(const Difference& difference, std::span<const Group> groups) : difference_(difference), groups_(groups) {
    for (const Group& group : groups) {
      for (const Region* region : group.regions) groups_of_[region].push_back(&group);
    }
  }

  std::string overview() const {
    if (groups_.empty()) return "";
    const size_t most =
        std::ranges::max_element(groups_, {}, [](const Group& g) { return g.regions.size(); })->regions.size();
    std::string html = "<nav>\n";
    for (size_t i = 0; i < std::min(groups_.size(), kGroupsInSummary); ++i) {
      html += fmt::format("<b>{}</b><a href=\"#g{}\">{}</a><i style=\"width:{}%\"></i>\n", groups_[i].regions.size(), i,
                          escaped(groups_[i].title), 100 * groups_[i].regions.size() / most);
    }
    if (groups_.size() > kGroupsInSummary) {
      html += fmt::format("<p class=\"note\">and {} more below</p>", groups_.size() - kGroupsInSummary);
    }
    return html + "</nav>\n";
  }

  std::string group(size_t index) {
    const Group& group = groups_[index];
    std::string html =
        fmt::format("<details class=\"group\" id=\"g{}\"{}><summary>{}<span>{}</span></summary>\n", index,
                    index < kOpenGroups ? " open" : "", escaped(group.title), counted(group.regions.size(), "region"));
    // Later groups are smaller, and each should get a picture.
    const size_t shown = std::min(group.regions.size(), drawn_ + groups_.size() < kDrawnInAll ? kDrawnInGroup : 1);
    for (const Region* region : std::span(group.regions).first(shown)) html += section(*region, group);
    std::vector<Line> others;
    for (size_t i = shown; i < std::min(group.regions.size(), shown + kMostLines); ++i) {
      std::vector<std::string> parts = changed_constants(difference_, *group.regions[i]);
      parts.insert(parts.begin(), place_of(difference_, *group.regions[i]));
      others.push_back({' ', fmt::format("{}", fmt::join(parts, "   "))});
    }
    if (!others.empty()) {
      html += fmt::format("<section><details><summary>{}</summary>{}</details></section>\n",
                          counted(group.regions.size() - shown, "more region"),
                          listing(others, group.regions.size() - shown));
    }
    return html + "</details>\n";
  }

 private:
  std::string section(const Region& region, const Group& own) {
    std::string html = "<section><p class=\"note\">at " + escaped(place_of(difference_, region));
    std::vector<std::string> others;
    for (const Group* group : groups_of_[&region]) {
      if (group != &own) others.push_back(escaped(group->title));
    }
    html += fmt::format("{}{}</p>", others.empty() ? "" : ", together with ", fmt::join(others, ", "));
    const std::vector<Line> lines = lines_of(difference_, region);
    if (std::max(region.vertices[kBefore].size(), region.vertices[kAfter].size()) <= kLargestDrawn &&
        drawn_ < kDrawnInAll) {
      ++drawn_;
      html += fmt::format(
          "<div class=\"sides\"><figure><figcaption>before</figcaption>{}</figure>"
          "<figure><figcaption>after</figcaption>{}</figure></div><details><summary>as text</summary>{}</details>",
          drawing_of(difference_, region, kBefore), drawing_of(difference_, region, kAfter),
          listing(lines, lines.size()));
    } else {
      html += listing(lines, lines.size());
    }
    std::vector<Line> constants;
    for (std::string& change : changed_constants(difference_, region)) constants.push_back({' ', std::move(change)});
    return html + (constants.empty() ? "" : listing(constants, constants.size())) + "</section>\n";
  }

  const Difference& difference_;
  std::span<const Group> groups_;
  absl::flat_hash_map<const Region*, std::vector<const Group*>> groups_of_;
  size_t drawn_ = 0;
};

}  // namespace

std::string page_of(const Difference& difference, std::span<const Group> groups, std::string_view noun,
                    const Both<std::string>& names) {
  PageWriter writer(difference, groups);
  std::string html = fmt::format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{0}</title><style>{1}</style></head><body>
<h1>{0}</h1><p class="note">{2}</p>
{3})",
                                 escaped(printable(names[kBefore]) + " → " + printable(names[kAfter])), kStyle,
                                 escaped(summary_of(difference, groups, noun)), writer.overview());
  for (size_t i = 0; i < groups.size(); ++i) html += writer.group(i);
  return html + "</body></html>\n";
}

}  // namespace rw::diff
