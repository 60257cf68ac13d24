// Every limit on input, in one place. Each lies well above what real rules and models need.
#pragma once

#include <cstddef>
#include <cstdint>

namespace rw::limits {

// A fuzzer has to reach the limits quickly, and cannot mend a checksum.
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
constexpr bool kIsFuzzed = true;
#else
constexpr bool kIsFuzzed = false;
#endif
constexpr int kScale = kIsFuzzed ? 1024 : 1;

constexpr size_t kRuleFileBytes = size_t{1} << 28;
// What is read from a pipe has to fit in memory; a file of any size is mapped.
constexpr size_t kPipedBytes = (size_t{1} << 31) / kScale;
// Brackets within brackets, and operators in one chain.
constexpr int kNesting = 200;
constexpr int kExpressionHeight = 1000;
constexpr int kImportDepth = 64;
// Calls of `def` within calls.
constexpr int kCallDepth = 200;
// Ops that `.value` looks back through.
constexpr int kValueDepth = 48;
constexpr int64_t kConstantElements = (int64_t{1} << 31) / kScale;
constexpr int64_t kListElements = (int64_t{1} << 24) / kScale;
constexpr size_t kRank = 64;
// Graphs within graphs.
constexpr size_t kGraphNesting = 100;
// Lists and objects within each other, of which each nested graph takes four.
constexpr size_t kJsonNesting = 1000;
// The lists and strings that expressions make at one node.
constexpr size_t kScratchBytes = (size_t{1} << 29) / kScale;
// Steps of one search at one node, and of the expressions there: a fixed part, and a part for each node and operand of
// the graph.
constexpr uint64_t kSearchSteps = 20'000'000 / kScale;
constexpr uint64_t kSearchStepsPerElement = 64;
// Rewrites in one stage, in the same two parts.
constexpr uint64_t kRewrites = 10'000;
constexpr uint64_t kRewritesPerElement = 16;
// Times that the product of a rewrite is rewritten again: a fixed part, and a part for each node.
constexpr uint32_t kGenerations = 1000;
constexpr uint32_t kGenerationsPerNode = 4;

}  // namespace rw::limits
