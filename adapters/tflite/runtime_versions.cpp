// Which TensorFlow release first ran each version of a builtin op, as LiteRT's converter records it.
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "adapters/tflite/metadata.h"

namespace rw::tflite {
namespace {

// Ops, then the release for their versions 1, 2 and so on.
constexpr auto kReleases = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"EMBEDDING_LOOKUP_SPARSE HASHTABLE_LOOKUP L2_POOL_2D LOCAL_RESPONSE_NORMALIZATION LSH_PROJECTION", "1.5"},
    {"RELU_N1_TO_1 RESHAPE SKIP_GRAM", "1.5"},
    {"PRELU", "1.8"},
    {"FLOOR NEG SIN", "1.9"},
    {"EXPAND_DIMS POW SHAPE", "1.10"},
    {"LOGICAL_AND LOGICAL_NOT LOGICAL_OR ONE_HOT REDUCE_ANY", "1.11"},
    {"SQUARE ZEROS_LIKE", "1.12"},
    {"ADD_N CEIL COS ELU MATRIX_DIAG MATRIX_SET_DIAG RANK REVERSE_SEQUENCE ROUND UNIQUE", "1.14"},
    {"HARD_SWISH IF WHILE", "1.15"},
    {"NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND", "2.1"},
    {"DENSIFY SEGMENT_SUM", "2.2"},
    {"CUMSUM", "2.4"},
    {"CALL_ONCE COMPLEX_ABS CONV_3D HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE IMAG REAL RFFT2D", "2.5"},
    {"ASSIGN_VARIABLE BROADCAST_ARGS CONV_3D_TRANSPOSE READ_VARIABLE REDUCE_ALL VAR_HANDLE", "2.6"},
    {"BUCKETIZE MULTINOMIAL RANDOM_STANDARD_NORMAL RANDOM_UNIFORM", "2.8"},
    {"ATAN2 RELU_0_TO_1 UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM", "2.10"},
    {"UNSORTED_SEGMENT_MIN", "2.11"},
    {"BITCAST BITWISE_XOR RIGHT_SHIFT", "2.13"},
    {"DILATE REDUCE_WINDOW STABLEHLO_RNG_BIT_GENERATOR STABLEHLO_SCATTER", "2.15"},
    {"STABLEHLO_ADD STABLEHLO_GATHER STABLEHLO_MAXIMUM STABLEHLO_MINIMUM STABLEHLO_MULTIPLY", "2.16"},
    {"STABLEHLO_PAD STABLEHLO_REDUCE_WINDOW", "2.16"},
    {"STABLEHLO_AND STABLEHLO_CASE STABLEHLO_CBRT STABLEHLO_COMPOSITE STABLEHLO_SHIFT_LEFT", "2.17"},
    {"ABS", "1.13 2.4 2.5 2.6 2.12"},
    {"ADD", "1.5 1.14 2.4 2.6 2.13"},
    {"ARG_MAX ARG_MIN", "1.9 1.14 2.9"},
    {"AVERAGE_POOL_2D MAX_POOL_2D RNN SOFTMAX", "1.5 1.14 2.3"},
    {"BATCH_MATMUL", "2.3 2.3 2.4 2.5"},
    {"BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND", "1.6 1.14 2.3 2.12"},
    {"BIDIRECTIONAL_SEQUENCE_LSTM", "1.14 1.14 1.14"},
    {"BIDIRECTIONAL_SEQUENCE_RNN LOGISTIC TANH UNIDIRECTIONAL_SEQUENCE_RNN", "1.14 1.14 2.3"},
    {"BROADCAST_TO", "2.5 2.5 2.5"},
    {"CAST", "1.5 2.7 2.8 2.9 2.12 2.15 2.17 2.21"},
    {"CONCATENATION", "1.5 1.14 2.3 2.14 2.21"},
    {"CONV_2D", "1.5 1.14 1.14 2.3 2.4 2.9 2.11 2.15"},
    {"DEPTHWISE_CONV_2D", "1.5 1.12 1.14 2.2 2.3 2.3 2.11"},
    {"DEPTH_TO_SPACE", "2.1 2.5"},
    {"DEQUANTIZE", "1.13.1 1.14 1.15 2.2 2.7 2.18 2.21 2.22"},
    {"DIV", "1.6 2.3"},
    {"DYNAMIC_UPDATE_SLICE", "2.9 2.17 2.19 2.20 2.21"},
    {"EMBEDDING_LOOKUP", "1.13 1.14 1.14 2.18 2.21"},
    {"EQUAL", "1.14 1.14 2.3 2.13 2.21"},
    {"EXP", "1.7 2.12"},
    {"FAKE_QUANT", "1.5 1.10"},
    {"FILL", "1.13 2.3 2.5 2.12"},
    {"FLOOR_DIV GREATER_EQUAL LESS", "1.14 1.14 2.13"},
    {"FLOOR_MOD", "1.13 2.13"},
    {"FULLY_CONNECTED", "1.5 1.10 1.14 1.14 2.0 2.1 2.3 2.3 2.3 2.11 2.15 2.17 2.18 2.21"},
    {"GATHER", "1.6 1.14 1.15 2.4 2.5 2.13 2.15"},
    {"GATHER_ND", "1.14 2.3 2.5 2.13 2.16"},
    {"GELU", "2.9 2.9"},
    {"GREATER LESS_EQUAL LOG_SOFTMAX", "1.14 1.14"},
    {"L2_NORMALIZATION SPACE_TO_DEPTH", "1.5 1.14"},
    {"LEAKY_RELU SPLIT_V", "1.13.1 2.3"},
    {"LOG", "1.14 2.15"},
    {"LSTM", "1.7 1.10 1.14 2.3"},
    {"MAXIMUM MINIMUM", "1.14 1.14 2.3 2.3"},
    {"MEAN", "1.6 1.14 2.4"},
    {"MIRROR_PAD", "1.13.1 2.3 2.12"},
    {"MUL", "1.5 1.14 1.15 2.3 2.6 2.11 2.13"},
    {"NOT_EQUAL", "1.14 1.14 2.3 2.21"},
    {"PACK", "1.11 1.14 2.3 2.13"},
    {"PAD", "1.5 1.14 2.4 2.6 2.20"},
    {"PADV2", "1.9 1.14 2.4 2.6 2.20"},
    {"QUANTIZE", "1.14 1.15 2.7 2.21 2.21 2.21"},
    {"RANGE", "1.13 2.14"},
    {"REDUCE_MAX REDUCE_MIN", "1.11 1.14 2.5"},
    {"REDUCE_PROD", "1.11 2.6"},
    {"RELU", "1.5 2.1 2.5"},
    {"RELU6", "1.5 1.14 2.5"},
    {"RESIZE_BILINEAR", "1.7 1.14 2.2 2.5"},
    {"RESIZE_NEAREST_NEIGHBOR", "1.13.1 1.14 2.3 2.4"},
    {"REVERSE_V2", "1.14 2.2 2.5"},
    {"RSQRT", "1.10 2.5 2.15"},
    {"SELECT", "1.14 1.14 2.12 2.12"},
    {"SELECT_V2", "2.2 2.12"},
    {"SIGN", "2.11 2.12"},
    {"SLICE", "1.14 1.14 1.14 2.4 2.5 2.14 2.21"},
    {"SPARSE_TO_DENSE", "1.9 1.14 1.15"},
    {"SPLIT", "1.5 1.14 1.14 2.3"},
    {"SQRT", "1.10 2.21"},
    {"SQUARED_DIFFERENCE", "1.13.1 2.5"},
    {"SQUEEZE", "1.6 2.5"},
    {"STRIDED_SLICE", "1.6 1.14 2.1 2.2 2.5 2.6 2.14 2.14"},
    {"SUB", "1.6 1.14 2.3 2.4 2.4"},
    {"SUM", "1.10 1.15"},
    {"SVDF", "1.5 1.14 2.2 2.3"},
    {"TILE", "1.10.1 2.2 2.8"},
    {"TOPK_V2", "1.7 1.14 2.13"},
    {"TRANSPOSE", "1.6 1.14 1.15 2.3 2.4 2.12 2.14.4"},
    {"TRANSPOSE_CONV", "1.9 2.2 2.3 2.13 2.15"},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", "1.13.1 1.14 2.3 2.12"},
    {"UNPACK", "1.11 1.14 2.2 2.3 2.22"},
    {"WHERE", "1.14 2.8"},
});

std::vector<std::string> split(std::string_view text, char separator) {
  return absl::StrSplit(std::string(text), separator);
}

std::vector<int> parts_of(std::string_view release) {
  std::vector<int> parts;
  for (const std::string& part : split(release, '.')) {
    if (int number = 0; absl::SimpleAtoi(part, &number)) parts.push_back(number);
  }
  return parts;
}

}  // namespace

std::string first_runtime_with(std::string_view op, int version) {
  for (const auto& [names, releases] : kReleases) {
    const std::vector<std::string> ops =
        names.find(op) == std::string_view::npos ? std::vector<std::string>() : split(names, ' ');
    if (std::ranges::find(ops, op) == ops.end()) continue;
    // A version past the list needs at least what the last one does.
    const std::vector<std::string> listed = split(releases, ' ');
    const std::string& release = listed[std::clamp<size_t>(version, 1, listed.size()) - 1];
    return parts_of(release).size() == 2 ? release + ".0" : release;
  }
  return "";
}

bool is_later_release(std::string_view a, std::string_view b) { return parts_of(a) > parts_of(b); }

}  // namespace rw::tflite
