// Does what the command does through the library, and prints the seconds: interfaces RULES MODEL OUTPUT
#include <rewrite/rewrite.h>

#include <chrono>
#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 4) return 2;
  const auto start = std::chrono::steady_clock::now();
  {
    rewrite::Model model = rewrite::Model::load(argv[2]);
    rewrite::Rules::load(argv[1]).apply(model);
    model.save(argv[3]);
  }
  std::cout << std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() << "\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 2;
}
