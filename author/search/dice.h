// Random choices that are the same with every C++ library, which the standard distributions are not.
#pragma once

#include <initializer_list>
#include <random>
#include <string_view>
#include <vector>

namespace rw::search {

class Dice {
 public:
  Dice(uint32_t seed, std::string_view salt) {
    std::vector<uint32_t> words(salt.begin(), salt.end());
    words.push_back(seed);
    std::seed_seq sequence(words.begin(), words.end());
    bits_.seed(sequence);
  }

  size_t below(size_t count) { return bits_() % count; }
  int64_t between(int64_t low, int64_t high) { return low + static_cast<int64_t>(below(high - low + 1)); }
  bool one_in(size_t count) { return below(count) == 0; }

  // There must be one.
  decltype(auto) pick(auto& items) { return items[below(items.size())]; }
  template <typename T>
  T among(std::initializer_list<T> items) {
    return items.begin()[below(items.size())];
  }
  void shuffle(auto& items) {
    for (size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[below(i)]);
  }

 private:
  std::mt19937 bits_;
};

}  // namespace rw::search
