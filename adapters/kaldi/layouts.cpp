#include "adapters/kaldi/layouts.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <re2/re2.h>

namespace rw::kaldi {
namespace {

// A field is its role, `Tag`, `(name)` if that is not the tag's, `:` and its item, and `=` and its fallback, in which a
// comma is a blank. `$group` stands for that group's fields.
using Row = std::pair<std::string_view, std::string_view>;

constexpr auto kGroups = std::to_array<Row>({
    {"$learning", "~LearningRateFactor:f ~IsGradient:b ~MaxChange:f ~L2Regularize:f ~LearningRate:f=0.001"},
    {"$widths", "%InputDim:< %OutputDim:>"},
    {"$affine", "$widths %Matrix:s @LinearParams:M=output_dim @BiasParams:V=output_dim"},
    {"$history", "~NumSamplesHistory:f=2000"},
    {"$repeated", "$learning $widths NumRepeats:i @LinearParams:M @BiasParams:V"},
    {"$scale", "$learning %Dim:< %Vector:s @Params:V=dim"},
    {"$constant", "%OutputDim:> @Output:V=output_dim ~IsUpdatable:b=T ~UseNaturalGradient:b=T"},
    {"$nonlinear",
     "Dim:< ~BlockDim:i #ValueAvg:V=[] #DerivAvg:V=[] #Count:f=0 #OderivRms:V #OderivCount:f #NumDimsSelfRepaired:f "
     "#NumDimsProcessed:f ~SelfRepairLowerThreshold:f ~SelfRepairUpperThreshold:f ~SelfRepairScale:f"},
    {"$once_nonlinear",
     "^ValueAvg:V ^DerivAvg:V ^Count:f ^OderivRms:V ^OderivCount:f ^NumDimsSelfRepaired:f ^NumDimsProcessed:f"},
    {"$image", "InputXDim:i InputYDim:i InputZDim:i"},
    {"$gru",
     "#ValueAvg:V=0 #DerivAvg:V=0 #SelfRepairTotal:f=0 #Count:f=0 ~SelfRepairThreshold:f=0.2 ~SelfRepairScale:f=1e-5 "
     "~Alpha:f=4"},
    {"$rates", "~LearnRateCoef:f=1 ~BiasLearnRateCoef:f=1"},
    {"$lstm", "CellDim:i $rates CellClip:f=50 ~DiffClip:f ~CellDiffClip:f ~GradClip:f ~ClipGradient:f"},
    {"$direction", "@:M @:M @:V @:V @:V @:V @:M"},
    {"$pooling", "PoolSize:i PoolStep:i PoolStride:i"},
});

constexpr auto kNnet3 = std::to_array<Row>({
    {"AffineComponent", "$learning $affine ~OrthonormalConstraint:f"},
    {"BackpropTruncationComponent",
     "Dim:< Scale:f=1 ~ClippingThreshold:f=30 ~ZeroingThreshold:f=15 ~ZeroingInterval:i=20 ~RecurrenceInterval:i=1 "
     "#NumElementsClipped:f=0 #NumElementsZeroed:f=0 #NumElementsProcessed:f=0 #NumZeroingBoundaries:f=0"},
    {"BatchNormComponent",
     "Dim:< ~BlockDim:i Epsilon:f TargetRms:f ~TestMode:b=F ~Count:f=1 @StatsMean:V=block_dim @StatsVar:V=block_dim"},
    {"BlockAffineComponent", "$learning $widths NumBlocks:i @LinearParams:M=output_dim @BiasParams:V=output_dim"},
    {"ClipGradientComponent",
     "Dim:< ~ClippingThreshold:f=15 ~NormBasedClipping:b=F ~SelfRepairClippedProportionThreshold:f=0.01 "
     "~SelfRepairTarget:f=0 ~SelfRepairScale:f=1 #NumElementsClipped:i=0 #NumElementsProcessed:i=0 "
     "#NumSelfRepaired:i=0 #NumBackpropped:i=0"},
    {"CompositeComponent", "$learning ~MaxRowsProcess:i ~NumComponents:*"},
    {"ConstantComponent", "$learning $constant"},
    {"ConstantFunctionComponent", "$learning InputDim:< $constant"},
    {"ConvolutionComponent",
     "$learning $image FiltXDim:i FiltYDim:i FiltXStep:i FiltYStep:i InputVectorization:i=1 %Matrix:s "
     "@FilterParams:M=num_filters @BiasParams:V=num_filters ~IsGradient:b=F"},
    {"DistributeComponent", "InputDim:< OutputDim:>"},
    {"DropoutComponent", "Dim:< DropoutProportion:f ~DropoutPerFrame:b=F ~TestMode:b=F"},
    {"DropoutMaskComponent", "OutputDim:> DropoutProportion:f ~TestMode:b=F Continuous:-"},
    {"ElementwiseProductComponent", "InputDim:< OutputDim:>"},
    {"FixedAffineComponent", "$affine"},
    {"FixedBiasComponent", "%Dim:< %Bias:s @Bias:V=dim"},
    {"FixedScaleComponent", "%Dim:< %Scales:s %Scale:f @Scales:V=dim"},
    {"GeneralDropoutComponent",
     "Dim:< ~BlockDim:i=< ~TimePeriod:i=0 ~DropoutProportion:f=0.5 "
     "~SpecAugmentMaxProportion(specaugment_max_proportion):f ~SpecAugmentMaxRegions(specaugment_max_regions):i "
     "~TestMode:- ~Continuous:-"},
    {"GruNonlinearityComponent",
     "$learning ~CellDim:i ~RecurrentDim:i @w_h:M=cell_dim $gru ~RankInOut:2=20,80 ~UpdatePeriod:i=4"},
    {"LinearComponent",
     "$learning $widths %Matrix:s @Params:M=output_dim ~OrthonormalConstraint:f ~UseNaturalGradient:b=T "
     "~RankInOut:2=20,80 ~Alpha:f=4 $history ~UpdatePeriod:i=4"},
    {"LogSoftmaxComponent", "$nonlinear"},
    {"LstmNonlinearityComponent",
     "$learning @Params:M #ValueAvg:M=0 #DerivAvg:M=0 "
     "#SelfRepairConfig:V=[0.05,0.05,0.2,0.05,0.2,1e-5,1e-5,1e-5,1e-5,1e-5] #SelfRepairProb:V=[0,0,0,0,0] "
     "UseDropout:b=F #Count:f=0"},
    {"MaxpoolingComponent", "$image PoolXSize:i PoolYSize:i PoolZSize:i PoolXStep:i PoolYStep:i PoolZStep:i"},
    {"NaturalGradientAffineComponent",
     "$learning $affine ~RankIn:i=20 ~RankOut:i=80 ~OrthonormalConstraint:f ~UpdatePeriod:i=4 $history ~Alpha:f=4 "
     "^MaxChangePerSample:f ^UpdateCount:f ^ActiveScalingCount:f ^MaxChangeScaleStats:f"},
    {"NaturalGradientPerElementScaleComponent",
     "$scale ~IsGradient:b=F ~Rank:i=8 ~UpdatePeriod:i=10 $history ~Alpha:f=4 ^MaxChangePerMinibatch:f"},
    {"NaturalGradientRepeatedAffineComponent", "$repeated"},
    {"NoOpComponent", "Dim:< ~BackpropScale:f=1 $once_nonlinear"},
    {"NormalizeComponent", "InputDim:< BlockDim:i=< TargetRms:f=1 AddLogStddev:b=F ^Dim:i $once_nonlinear"},
    {"OutputGruNonlinearityComponent", "$learning ~CellDim:i @w_h:V=cell_dim $gru ~Rank:i=8 ~UpdatePeriod:i=10"},
    {"PerElementOffsetComponent", "$learning %Vector:s @Offsets:V=block_dim Dim:< ~UseNaturalGradient:b=T"},
    {"PerElementScaleComponent", "$scale"},
    {"PermuteComponent", "ColumnMap:I"},
    {"PnormComponent", "InputDim:< OutputDim:>"},
    {"RectifiedLinearComponent", "$nonlinear"},
    {"RepeatedAffineComponent", "$repeated"},
    {"RestrictedAttentionComponent",
     "NumHeads:i KeyDim:i ValueDim:i NumLeftInputs:i NumRightInputs:i TimeStride:i NumLeftInputsRequired:i "
     "NumRightInputsRequired:i OutputContext:b KeyScale:f #StatsCount:f=0 #EntropyStats:V=[] #PosteriorStats:M=[]"},
    {"ScaleAndOffsetComponent",
     "$learning Dim:< @Scales:V=block_dim @Offsets:V=block_dim ~UseNaturalGradient:b=T ~Rank:i=20"},
    {"SigmoidComponent", "$nonlinear"},
    {"SoftmaxComponent", "$nonlinear"},
    {"SpecAugmentTimeMaskComponent", "Dim:< ~ZeroedProportion:f=0.25 ~TimeMaskMaxFrames:i=10 ~TestMode:-"},
    {"StatisticsExtractionComponent", "InputDim:< InputPeriod:i OutputPeriod:i IncludeVarinance(include_variance):b"},
    {"StatisticsPoolingComponent",
     "InputDim:< InputPeriod:i LeftContext:i RightContext:i NumLogCountFeatures:i OutputStddevs:b VarianceFloor:f"},
    {"SumBlockComponent", "InputDim:< OutputDim:> Scale:f"},
    {"SumGroupComponent", "Sizes:I"},
    {"TanhComponent", "$nonlinear"},
    {"TdnnComponent",
     "$learning $widths TimeOffsets:I @LinearParams:M=output_dim @BiasParams:V=output_dim ~OrthonormalConstraint:f=0 "
     "~UseNaturalGradient:b=T $history ~AlphaInOut:F=4,4 ~RankInOut:2=20,80"},
    {"TimeHeightConvolutionComponent",
     "$learning #Model:-=T #ConvolutionModel:-=T NumFiltersIn:i NumFiltersOut:i HeightIn:i HeightOut:i "
     "HeightSubsampleOut:i Offsets:P RequiredTimeOffsets:I #/ConvolutionModel:-=T @LinearParams:M=num_filters_out "
     "@BiasParams:V=num_filters_out ~MaxMemoryMb:f=200 ~UseNaturalGradient:b=T ~NumMinibatchesHistory:f=4 "
     "~AlphaInOut:F=4,4 ~RankInOut:2=20,80"},
});

constexpr auto kNnet1 = std::to_array<Row>({
    {"AddShift", "~LearnRateCoef:f=0 @:V"},
    {"AffineTransform", "$rates ~MaxNorm:f=0 @:M @:V"},
    {"AveragePoolingComponent", "$pooling"},
    {"BlockSoftmax", "(block_dims):I"},
    {"BlstmProjected", "$lstm $direction $direction"},
    {"ConvolutionalComponent", "PatchDim:i PatchStep:i PatchStride:i $rates ~MaxNorm:f=0 @Filters:M @Bias:V"},
    {"Copy", "@:I"},
    {"Dropout", "~DropoutRate:f=0.5 ^DropoutRetention:f"},
    {"FramePoolingComponent", ":*"},
    {"HiddenSoftmax", ""},
    {"KlHmm", "@:M"},
    {"LengthNormComponent", ""},
    {"LinearTransform", "~LearnRateCoef:f=1 @:M"},
    {"LstmProjected", "$lstm $direction"},
    {"MaxPoolingComponent", "$pooling"},
    {"MultiBasisComponent", ":*"},
    {"ParallelComponent", ":*"},
    {"ParametricRelu", "~AlphaLearnRateCoef:f=0 ~BetaLearnRateCoef:f=0 @:V @:V"},
    {"Rbm", "(visible):s (hidden):s @:M @:V @:V"},
    {"RecurrentComponent", "~GradClip:f ~DiffClip:f $rates @:M @:M @:V"},
    {"Rescale", "~LearnRateCoef:f=0 @:V"},
    {"SentenceAveragingComponent", ":*"},
    {"Sigmoid", ""},
    {"SimpleSentenceAveragingComponent", "~GradientBoost:f Shrinkage:f=0 OnlySumming:b=F"},
    {"Softmax", ""},
    {"Splice", "@:I"},
    {"Tanh", ""},
});

std::string snake_case(std::string_view tag) {
  std::string name;
  for (const char c : tag) {
    if (absl::ascii_isupper(c) && !name.empty()) name += '_';
    name += absl::ascii_tolower(c);
  }
  return name;
}

void add_fields(std::string_view text, Layout& layout) {
  static const RE2 kField(R"(([~@#^%]?)([\w/]*)(?:\((\w+)\))?:(.)=?(.*))");
  for (const auto word : absl::StrSplit(absl::string_view(text.data(), text.size()), ' ', absl::SkipEmpty())) {
    const std::string spelled(word);
    std::string role;
    std::string item;
    Field field{};
    if (!RE2::FullMatch(spelled, kField, &role, &field.tag, &field.name, &item, &field.fallback)) {
      add_fields(std::ranges::find(kGroups, spelled, &Row::first)->second, layout);
      continue;
    }
    field.role = role.empty() ? Field::Role::Setting : static_cast<Field::Role>(role[0]);
    field.item = static_cast<Item>(item[0]);
    if (field.name.empty()) field.name = snake_case(field.tag);
    if (!field.tag.empty()) field.tag = fmt::format("<{}>", field.tag);
    std::ranges::replace(field.fallback, ',', ' ');
    layout.is_sealed = layout.is_sealed || field.item == Item::Parts;
    layout.fields.push_back(std::move(field));
  }
}

const absl::flat_hash_map<std::string_view, Layout>& layouts() {
  static const auto kLayouts = [] {
    absl::flat_hash_map<std::string_view, Layout> all;
    for (const auto& [type, fields] : kNnet3) add_fields(fields, all[type] = {type, false});
    for (const auto& [type, fields] : kNnet1) add_fields(fields, all[type] = {type, true});
    return all;
  }();
  return kLayouts;
}

}  // namespace

const Field* Layout::tagged(std::string_view tag) const {
  const auto found =
      std::ranges::find_if(fields, [&](const Field& f) { return f.tag == tag && f.role != Field::Role::Option; });
  return found == fields.end() ? nullptr : &*found;
}

const Field* Layout::named(std::string_view name) const {
  const auto found = std::ranges::find_if(fields, [&](const Field& f) {
    return f.name == name &&
           (f.role == Field::Role::Setting || f.role == Field::Role::Hint || f.role == Field::Role::Option);
  });
  return found == fields.end() ? nullptr : &*found;
}

const Layout* layout_of(std::string_view type) {
  const auto found = layouts().find(type);
  return found == layouts().end() ? nullptr : &found->second;
}

const Layout* nnet1_layout_of(std::string_view tag) {
  if (!tag.starts_with('<') || !tag.ends_with('>')) return nullptr;
  tag = tag.substr(1, tag.size() - 2);
  if (tag.ends_with("ProjectedStreams")) tag.remove_suffix(std::string_view("Streams").size());
  const auto* found = std::ranges::find_if(kNnet1, [&](const Row& row) {
    return std::ranges::equal(row.first, tag, {}, absl::ascii_tolower, absl::ascii_tolower);
  });
  return found == kNnet1.end() ? nullptr : layout_of(found->first);
}

}  // namespace rw::kaldi
