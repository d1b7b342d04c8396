#include "core/cache_pruning.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>

#include "support/catch.hpp"
#include "support/scratch_folder.hpp"

TEST_CASE("pruning drops the oldest entries, and only from flowrun's own folders") {
  const ScratchFolder scratch;
  const std::filesystem::path& root = scratch.path();
  const auto add = [&](const char* file, std::time_t last_use) {
    scratch.write(file, std::string(1 << 16, 'x'));
    const std::array<timespec, 2> read_and_written{{{last_use, 0}, {1, 0}}};
    utimensat(AT_FDCWD, (root / file).c_str(), read_and_written.data(), 0);
  };
  add("one/new", 400);
  add("two/newer", 500);
  add("one/deep/old", 100);
  add("two/older", 50);
  add("thesis.tex", 1);
  add("data/raw.npy", 1);
  flowrun::mark_as_cache(root / "one");
  flowrun::mark_as_cache(root / "two");
  create_directory_symlink(root / "data", root / "one/link");

  flowrun::prune_cache(root, 5 << 15);

  for (const char* kept : {"one/new", "two/newer", "thesis.tex", "data/raw.npy"}) {
    CHECK(exists(root / kept));
  }
  CHECK(!exists(root / "one/deep/old"));
  CHECK(!exists(root / "two/older"));
}
