// One dataset of an HDF5 file as an array.
#include "formats/hdf5/chunks.hpp"

namespace flowrun::formats {
namespace {

class Hdf5Reader final : public Reader {
 public:
  Hdf5Reader(std::string path, const Dataset& dataset, DType dtype)
      : path_(std::move(path)), name_(dataset.name()), chunks_(dataset.chunks(dtype)) {
    type = {dtype, dataset.shape()};
    reads_in_parallel = false;
  }

  void read(const Box& box, std::byte* into) const override {
    auto turn = enter_hdf5();
    const Dataset dataset(path_, name_);
    if (dataset.shape() != type.shape) throw unreadable(path_, "it has changed");
    if (!chunks_) {
      dataset.read(box, type.dtype, into);
      return;
    }
    // The turn comes back before the dataset is closed, also after an Error.
    const auto take_back = [](std::unique_lock<std::mutex>* lock) { lock->lock(); };
    const std::unique_ptr<std::unique_lock<std::mutex>, decltype(take_back)> pause(&turn);
    turn.unlock();
    read_chunks(dataset, *chunks_, type.dtype, box, into);
  }

 private:
  std::string path_;
  std::string name_;
  std::optional<Chunks> chunks_;
};

}  // namespace

std::vector<std::string> hdf5_datasets(const std::string& path) {
  const auto turn = enter_hdf5();
  return Hdf5File(path).dataset_names();
}

std::unique_ptr<Reader> open_hdf5(const std::string& path, const InputSpec& spec) {
  const InFile file(path);
  const auto turn = enter_hdf5();
  const Dataset dataset(path, spec.dataset);
  const Encoding encoding = dataset.encoding(spec);
  Storage storage;
  dataset.check_storage(storage);
  // Read directly, plain data needs no turn at the library and can use all cores.
  const auto offset = dataset.plain_offset(encoding);
  std::unique_ptr<Reader> reader =
      offset ? dense_reader(file, {encoding, dataset.shape(), *offset})
             : std::make_unique<Hdf5Reader>(path, dataset, encoding.dtype);
  storage.files.erase(path);
  reader->linked_files.assign(storage.files.begin(), storage.files.end());
  reader->warnings = std::move(storage.warnings);
  return reader;
}

}  // namespace flowrun::formats
