#include "discovery/drivers.hpp"
#include "support/catch.hpp"
#include "support/scratch_folder.hpp"

using namespace flowrun::opencl;

TEST_CASE("a missing GPU, a missing driver and a failing driver are told apart") {
  const ScratchFolder bus;
  const auto plug_in = [&](const std::string& address, const char* kind) {
    bus.write(address + "/class", kind);
    bus.write(address + "/vendor", "0x10de\n");
  };
  Registration registration{.place = "/vendors"};
  const auto diagnosis = [&] { return diagnose(DeviceKind::gpu, registration, bus.path()); };

  plug_in("0000:01:00.1", "0x040300\n");  // a sound card
  CHECK_THAT(diagnosis().reason, mentions("no .icd file in /vendors") && mentions("no NVIDIA"));

  plug_in("0000:02:00.0", "0x030200\n");
  CHECK_THAT(diagnosis().reason, mentions("0000:02:00.0") && mentions("nvidia-opencl-icd"));
  CHECK_FALSE(diagnosis().driver_failed);

  unsetenv("CUDA_VISIBLE_DEVICES");
  registration.drivers = {{"/vendors/nvidia.icd", "libnvidia-opencl.so.1"}};
  CHECK_THAT(diagnosis().reason, mentions("/vendors/nvidia.icd") && mentions("kernel module"));
  CHECK(diagnosis().driver_failed);

  setenv("CUDA_VISIBLE_DEVICES", "", 1);
  CHECK_THAT(diagnosis().reason, mentions("CUDA_VISIBLE_DEVICES= hides it"));
  unsetenv("CUDA_VISIBLE_DEVICES");
}
