// Stands in for libFuzzer with any compiler: runs a target on the files of the folder that is
// named last, and on a fixed series of their mutations. An input that kills it stays in last-input.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <random>
#include <set>
#include <string>
#include <vector>

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);

namespace {

constexpr int mutation_count = 5000;

std::vector<std::string> files_in(const std::filesystem::path& folder) {
  std::set<std::string> contents;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    std::ifstream file(entry.path(), std::ios::binary);
    contents.emplace(std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>());
  }
  return {contents.begin(), contents.end()};
}

/// A seed in which a few short pieces give way to pieces of any seed, or to any byte.
std::string mutated(const std::vector<std::string>& seeds, std::mt19937& random) {
  const auto up_to = [&](std::size_t most) { return random() % (most + 1); };
  std::string text = seeds[up_to(seeds.size() - 1)];
  for (std::size_t edits = 1 + up_to(2); edits > 0; --edits) {
    const std::string& donor = seeds[up_to(seeds.size() - 1)];
    const std::size_t start = up_to(donor.size());
    std::string piece = donor.substr(start, up_to(8));
    if (up_to(3) == 0) piece = {static_cast<char>(random())};
    const std::size_t place = up_to(text.size());
    text.replace(place, up_to(1) == 0 ? piece.size() : up_to(4), piece);
  }
  return text;
}

void try_input(const std::string& input) {
  std::filesystem::remove("last-input");  // truncating would make the file system write it out
  std::ofstream("last-input", std::ios::binary) << input;
  LLVMFuzzerTestOneInput(reinterpret_cast<const std::uint8_t*>(input.data()), input.size());
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> seeds = files_in(argv[argc - 1]);
  std::ranges::for_each(seeds, try_input);
  std::mt19937 random(1);
  for (int done = 0; done < mutation_count; ++done) try_input(mutated(seeds, random));
  std::printf("%zu seeds and %d mutations passed\n", seeds.size(), mutation_count);
}
