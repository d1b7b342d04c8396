// The limits of control groups, from files laid out as the kernel's documentation describes.
#include <flowrun/machine.hpp>

#include "support/catch.hpp"
#include "support/scratch_folder.hpp"

using flowrun::sdk::ControlGroups;

TEST_CASE("the tightest limit of a control group and its ancestors holds") {
  const ScratchFolder root;
  const auto groups = [&] { return ControlGroups(root.path() / "membership", root.path()); };

  SECTION("version 1") {
    root.write("membership", "5:cpuset:/other\n4:cpu,cpuacct:/lab/job\n3:memory:/lab\n");
    root.write("cpu,cpuacct/lab/job/cpu.cfs_quota_us", "-1\n");
    root.write("cpu,cpuacct/lab/job/cpu.cfs_period_us", "100000\n");
    CHECK(groups().cores() == ControlGroups::unlimited);
    root.write("cpu,cpuacct/lab/cpu.cfs_quota_us", "250000\n");
    root.write("cpu,cpuacct/lab/cpu.cfs_period_us", "100000\n");
    root.write("memory/lab/memory.limit_in_bytes", "4096\n");
    CHECK(groups().cores() == 3);
    CHECK(groups().memory() == 4096);
  }
  SECTION("version 2") {
    root.write("membership", "0::/lab/job\n");
    root.write("lab/cpu.max", "max 100000\n");
    root.write("lab/job/memory.max", "max\n");
    CHECK(groups().cores() == ControlGroups::unlimited);
    CHECK(groups().memory() == ControlGroups::unlimited);
    root.write("lab/job/cpu.max", "50000 100000\n");
    root.write("lab/memory.max", "8192\n");
    root.write("lab/job/memory.high", "4096\n");
    CHECK(groups().cores() == 1);
    CHECK(groups().memory() == 4096);
  }
}
