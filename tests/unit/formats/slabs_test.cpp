// Reading and writing by slab. tests/jobs compares the formats with other programs.
#include <algorithm>
#include <fstream>
#include <random>

#include "core/error.hpp"
#include "formats/checksum.hpp"
#include "formats/glob.hpp"
#include "formats/input.hpp"
#include "formats/output.hpp"
#include "support/catch.hpp"
#include "support/scratch_folder.hpp"

using namespace flowrun;

namespace {

HostArray counting_array(const ArrayType& type) {
  HostArray array(type);
  for (std::int64_t k = 0; k < type.count(); ++k)
    array.set(k, Integer{type.dtype == DType::boolean ? k % 3 : k * 7 % 65521});
  return array;
}

bool same_bytes(const HostArray& first, const HostArray& second) {
  return first.type() == second.type() &&
         std::equal(first.data(), first.data() + first.type().bytes(), second.data());
}

std::vector<formats::WrittenFile> write_in_slabs(const ScratchFolder& folder,
                                                 formats::OutputSpec spec, const HostArray& array,
                                                 std::int64_t step, std::int64_t rows) {
  spec.parts = {{"", array.type()}};
  formats::check_output(spec);
  const auto writer = formats::open_output(spec, folder.path());
  for (std::int64_t done = 0; done < rows; done += step) {
    const std::int64_t row =
        writer->sink(0).takes_any_order() ? (rows - 1) / step * step - done : done;
    writer->sink(0).take(row, std::vector{array.slab({0, row, std::min(step, rows - row)})});
  }
  return writer->close();
}

void check_every_axis(const ArraySource& source, const HostArray& expected) {
  REQUIRE(source.type() == expected.type());
  std::mt19937 random(1);
  for (std::size_t axis = 0; axis < expected.shape().size(); ++axis) {
    const std::int64_t extent = expected.shape()[axis];
    const std::int64_t start = std::uniform_int_distribution<std::int64_t>(0, extent - 1)(random);
    for (const Slab& slab : {Slab{axis, 0, extent}, Slab{axis, start, 1},
                             Slab{axis, start, extent - start}, Slab{axis, 0, 0}}) {
      CAPTURE(axis, slab.start, slab.count);
      const HostArray part({expected.dtype(), slab_shape(expected.shape(), slab)});
      source.read(slab, part);
      CHECK(same_bytes(part, expected.slab(slab)));
    }
  }
}

}  // namespace

TEST_CASE("what is written in slabs is read back by slabs of any axis") {
  for (const auto& [name, type] : std::vector<std::pair<std::string, ArrayType>>{
           {"a.npy", {DType::int32, {5, 6, 7, 3}}},
           {"large.npy", {DType::float64, {1, 700, 900}}},
           {"a.raw", {DType::uint16, {9, 3000}}},
           {"a.png", {DType::uint16, {11, 13, 3}}},
           {"a.tif", {DType::float64, {500, 600}}},
           {"pages.tif", {DType::uint16, {5, 6, 7, 3}}},
           {"bits.tif", {DType::boolean, {4, 6, 11}}},
           {"a.h5", {DType::int64, {5, 6, 7}}},
           {"a.zarr", {DType::int16, {7, 600, 700}}},
           {"a.csv", {DType::float64, {9000, 5}}},
       }) {
    CAPTURE(name);
    const ScratchFolder folder;
    const HostArray array = counting_array(type);
    const auto written =
        write_in_slabs(folder, {name}, array, type.shape[0] / 3 + 1, type.shape[0]);
    REQUIRE(written.size() == 1);
    CHECK(written[0].checksum == formats::checksum_of_file(folder.path() / name));
    if (name != "a.zarr")
      CHECK(written[0].checksum == formats::checksum_of_bytes(folder.read(name)));
    formats::InputSpec spec{folder.path(), name};
    if (name == "a.raw")
      spec = {.folder = folder.path(), .path = name, .dtype = type.dtype, .shape = Shape{-1, 3000}};
    check_every_axis(*formats::open_input(spec).source, array);
  }
}

TEST_CASE("a PNG file is not decoded from its top again for each slab") {
  const ScratchFolder folder;
  const HostArray array = counting_array({DType::uint16, {400, 300}});
  write_in_slabs(folder, {"a.png"}, array, 400, 400);
  const auto source = formats::open_input({folder.path(), "a.png"}).source;
  const auto bytes_read = [] {
    std::string name;
    std::size_t bytes = 0;
    std::ifstream("/proc/self/io") >> name >> bytes;
    return bytes;
  };
  for (const std::int64_t margin : {0, 3, 25}) {
    const std::size_t before = bytes_read();
    for (std::int64_t row = 0; row < 400; row += 10) {
      const std::int64_t start = std::max<std::int64_t>(row - margin, 0);
      const Slab slab{0, start, std::min<std::int64_t>(row + 10 + margin, 400) - start};
      const HostArray part(array.slab(slab).type());
      source->read(slab, part);
      REQUIRE(same_bytes(part, array.slab(slab)));
    }
    CHECK(bytes_read() - before < 8 * std::filesystem::file_size(folder.path() / "a.png"));
  }
}

TEST_CASE("a column-major file is read by slabs of any axis") {
  const ScratchFolder folder;
  const HostArray array = counting_array({DType::uint16, {300, 5, 200}});
  const std::string header = "{'descr': '>u2', 'fortran_order': True, 'shape': (300L, 5L, 200L)}";
  std::string file =
      std::string("\x93NUMPY\1\0", 8) + static_cast<char>(header.size()) + '\0' + header;
  for (std::size_t k = 0; k < 300'000; ++k) {
    const std::uint16_t value =
        array.elements<std::uint16_t>()[k % 300 * 1000 + k / 300 % 5 * 200 + k / 1500];
    (file += static_cast<char>(value >> 8)) += static_cast<char>(value);
  }
  folder.write("f.npy", file);
  check_every_axis(*formats::open_input({folder.path(), "f.npy"}).source, array);
}

TEST_CASE("files per item make a stack, in natural order") {
  const ScratchFolder folder;
  const HostArray array = counting_array({DType::uint16, {12, 5, 6}});
  std::vector<std::string> paths;
  for (int item = 0; item < 12; ++item) paths.push_back(fmt::format("odd [1]*/f{}.tif", item));
  CHECK(write_in_slabs(folder, {"f${index}.tif", paths}, array, 5, 12).size() == 12);
  const formats::Input input = formats::open_input({folder.path() / "odd [1]*", "f*.tif"});
  CHECK(input.stems[10] == "f10");
  check_every_axis(*input.source, array);

  SECTION("a file that changes after opening is an error, even with its size and date restored") {
    const auto path = folder.path() / paths[3];
    const auto date = std::filesystem::last_write_time(path);
    folder.write("new", folder.read(paths[4]));
    std::filesystem::last_write_time(folder.path() / "new", date);
    std::filesystem::rename(folder.path() / "new", path);
    CHECK_THROWS_WITH(input.source->read({0, 0, 12}, array), mentions("f3.tif was changed"));
  }
  SECTION("so is one that is gone") {
    std::filesystem::remove(folder.path() / paths[11]);
    CHECK_THROWS_WITH(input.source->read({1, 0, 5}, array),
                      mentions("f11.tif was changed or removed"));
  }
}

TEST_CASE("a file that lacks rows is not listed") {
  const ScratchFolder folder;
  const HostArray array = counting_array({DType::uint8, {3, 5, 2}});
  for (const char* name : {"a.npy", "a.png", "a.tif", "a.h5"})
    CHECK(write_in_slabs(folder, {name}, array, 1, 2).empty());
  CHECK(write_in_slabs(folder, {"x.npy", {{"0.npy", "1.npy", "2.npy"}}}, array, 1, 2).size() == 2);
}

TEST_CASE("a file cut short anywhere is refused, never padded") {
  const HostArray array = counting_array({DType::uint8, {2, 5, 2}});
  for (const std::string name : {"a.npy", "a.png", "a.tif", "a.h5"}) {
    const ScratchFolder folder;
    write_in_slabs(folder, {name}, array, 2, 2);
    const std::string whole = folder.read(name);
    for (std::size_t size = whole.size(); size-- > 0;) {
      CAPTURE(name, size);
      std::filesystem::resize_file(folder.path() / name, size);
      CHECK_THROWS_WITH(formats::open_input({folder.path(), name}).source->read({0, 0, 2}, array),
                        mentions(name));
    }
  }
}

TEST_CASE("natural order, and globs that fall out of step") {
  const std::vector<std::string> ordered{
      "a/9",    "a2/1",    "a10/1",  "f.tif",    "f01.tif",
      "f1.tif", "f1a.tif", "f2.tif", "f010.tif", "f99999999999999999999999.tif"};
  for (std::size_t first = 0; first < ordered.size(); ++first) {
    for (std::size_t second = 0; second < ordered.size(); ++second) {
      CHECK(formats::naturally_before(ordered[first], ordered[second]) == (first < second));
    }
  }
  using formats::first_out_of_step;
  CHECK_FALSE(first_out_of_step({"ch1_01", "ch1_02"}, {"2024_ch2_1", "2024_ch2_2"}));
  CHECK_FALSE(first_out_of_step({"left", "right"}, {"m1", "m2"}));
  CHECK_FALSE(first_out_of_step({"wt_dapi_gut", "ko_dapi_eye"}, {"WT-gfp-gut", "KO-gfp-eye"}));
  CHECK_FALSE(first_out_of_step({"rawheart", "rawliver"}, {"heartmask", "livermask"}));
  CHECK_FALSE(first_out_of_step({"f1_1203", "f2_1207"}, {"m1", "m2"}));
  CHECK(first_out_of_step({"f1", "f2", "f4"}, {"m1", "m3", "m4"}) == 1U);
  CHECK(first_out_of_step({"f0", "f1"}, {"m1", "m2"}) == 0U);
  CHECK(first_out_of_step({"A1/x", "B1/x", "D1/x"}, {"A1/y", "C1/y", "D1/y"}) == 1U);
  CHECK(first_out_of_step({"eye_a", "gut_a"}, {"eye_b", "lung_b"}) == 1U);
}

TEST_CASE("outputs stay inside the folder and off the reserved names") {
  CHECK_NOTHROW(formats::check_output_paths({"a/report.json", "./a//b.npy", "failed.npy"}));
  for (const char* path : {"../y.npy", "a/../../y.npy", "/y.npy", "failed/y.npy", "a/../report.csv",
                           "summary.csv", ".flowrun-lock", "a/", ""}) {
    CHECK_THROWS_AS(formats::check_output_paths({path}), Error);
  }
  CHECK_THROWS_WITH(formats::check_output_paths({"a.npy", "./a.npy"}), mentions("twice"));
  CHECK_THROWS_WITH(formats::check_output_paths({"a.npy", "a.npy/b.npy"}),
                    mentions("also the folder"));
}

TEST_CASE("checksums are XXH3") {
  CHECK(formats::checksum_of_bytes("") == "xxh3:2d06800538d394c2");
}

TEST_CASE("a checksum that is taken in parts equals that of the whole") {
  const ScratchFolder folder;
  const std::string path = folder.path() / "bytes";
  std::mt19937 random(1);
  for (const std::size_t size : {0, 240, 1024, 1025, 1087, 2048, 2049, 2112, 9000, 300'000}) {
    std::string bytes(size, '\0');
    for (char& byte : bytes) byte = static_cast<char>(random());
    std::ofstream(path) << bytes;
    // Parts come in any order, and some late, never, twice, or without room to wait.
    for (int trial = 0; trial < 24; ++trial) {
      CAPTURE(size, trial);
      std::vector<std::pair<std::size_t, std::size_t>> parts;
      for (std::size_t at = 0; at < size; at += parts.back().second)
        parts.emplace_back(at, trial % 2 == 0 ? 1 + random() % 3000 : 1024 * (1 + random() % 3));
      std::ranges::shuffle(parts, random);
      if (trial % 3 == 1 && !parts.empty()) parts.pop_back();
      formats::RunningChecksum checksum;
      const std::int64_t room = trial % 8 < 2 ? 5000 : 1 << 20;
      if (trial % 3 == 2)
        checksum.add(0, std::string(std::min<std::size_t>(size, 1500), 'x'), room);
      for (const auto& [at, length] : parts)
        checksum.add(static_cast<std::int64_t>(at), std::string_view(bytes).substr(at, length),
                     room);
      CHECK(checksum.finish(path) == formats::checksum_of_bytes(bytes));
    }
  }
}
