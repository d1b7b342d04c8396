// JPEG images, through libjpeg. Its error callback must not return, so it throws.
#include <cstdio>
// libjpeg's headers need <cstdio> before them.
#include <jerror.h>
#include <jpeglib.h>

#include <algorithm>
#include <array>

#include "formats/views.hpp"

namespace flowrun::formats {
namespace {

/// From the first directory of Exif data; 1, which is upright, where it has none.
int exif_orientation(std::string_view exif) {
  constexpr std::size_t orientation_tag = 0x112;
  constexpr std::size_t entry_bytes = 12;
  const auto number = [&](std::size_t at, std::size_t bytes) {
    std::size_t value = 0;
    for (std::size_t k = 0; k < bytes && at + bytes <= exif.size(); ++k)
      value = value << 8U | std::uint8_t(exif[at + (exif.starts_with("MM") ? k : bytes - 1 - k)]);
    return value;
  };
  const std::size_t directory = number(4, 4);
  for (std::size_t entry = 0; entry < number(directory, 2); ++entry) {
    const std::size_t at = directory + 2 + entry * entry_bytes;
    if (number(at, 2) != orientation_tag) continue;
    const bool is_long = number(at + 2, 2) == 4;
    return static_cast<int>(std::min<std::size_t>(number(at + 8, is_long ? 4 : 2), 9));
  }
  return 1;
}

/// One pass through a file.
class JpegDecoder {
 public:
  explicit JpegDecoder(const std::string& path) : file_(path) {
    state_.err = jpeg_std_error(&errors_);
    errors_.error_exit = fail;
    errors_.emit_message = judge_warning;
    state_.client_data = this;
    jpeg_create_decompress(&state_);
    state_.src = &source_;
    state_.progress = &progress_;
    jpeg_save_markers(&state_, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(&state_, TRUE);
    jpeg_calc_output_dimensions(&state_);
    // Each block of 64 pixels takes a bit at least.
    constexpr std::int64_t most_pixels_per_byte = 1024;
    if (std::int64_t{state_.image_width} * state_.image_height >
        most_pixels_per_byte * file_.size() + (1 << 24)) {
      throw unreadable(path, "it is truncated: {} bytes cannot hold {} x {} pixels", file_.size(),
                       state_.image_width, state_.image_height);
    }
  }

  [[nodiscard]] ArrayType type() const {
    ArrayType type{DType::uint8, {state_.output_height, state_.output_width}};
    if (state_.output_components > 1) type.shape.push_back(state_.output_components);
    return type;
  }

  [[nodiscard]] int orientation() const {
    constexpr std::string_view exif_mark("Exif\0\0", 6);
    for (const auto* marker = state_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with(exif_mark)) return exif_orientation(data.substr(exif_mark.size()));
    }
    return 1;
  }

  /// Goes on to the end of the file, because damage often shows only there.
  void read(const Box& box, std::byte* into) {
    jpeg_start_decompress(&state_);
    Box row = box_of(type().shape, {0, 0, 1});
    std::vector<std::byte> line(static_cast<std::size_t>(row.elements()));
    for (; row.start[0] < state_.output_height; ++row.start[0]) {
      auto* samples = reinterpret_cast<JSAMPLE*>(line.data());
      jpeg_read_scanlines(&state_, &samples, 1);
      // CMYK is stored with 0 for full ink.
      if (state_.out_color_space == JCS_CMYK)
        std::ranges::transform(line, line.begin(), std::bit_not());
      copy_overlap(line.data(), row, into, box, 1);
    }
    jpeg_finish_decompress(&state_);
  }

 private:
  struct State : jpeg_decompress_struct {
    ~State() { jpeg_destroy_decompress(this); }
  };

  template <class Handle>
  static JpegDecoder& owner_of(Handle* state) {
    return *static_cast<JpegDecoder*>(state->client_data);
  }

  static boolean supply(j_decompress_ptr state) {
    JpegDecoder& self = owner_of(state);
    self.buffer_ = self.file_.text(self.position_, 64 << 10);
    if (self.buffer_.empty())
      throw unreadable(self.file_.path(), "it is truncated at {} bytes", self.file_.size());
    self.position_ += std::ssize(self.buffer_);
    state->src->next_input_byte = reinterpret_cast<const JOCTET*>(self.buffer_.data());
    state->src->bytes_in_buffer = self.buffer_.size();
    return TRUE;
  }

  static void skip(j_decompress_ptr state, long bytes) {
    if (bytes <= 0) return;
    const auto buffered = std::min(state->src->bytes_in_buffer, static_cast<std::size_t>(bytes));
    state->src->next_input_byte += buffered;
    state->src->bytes_in_buffer -= buffered;
    owner_of(state).position_ += bytes - static_cast<long>(buffered);
  }

  [[noreturn]] static void fail(j_common_ptr state) {
    std::array<char, JMSG_LENGTH_MAX> message{};
    state->err->format_message(state, message.data());
    const int code = state->err->msg_code;
    const bool is_unusual = code == JERR_BAD_PRECISION || code == JERR_SOF_UNSUPPORTED;
    throw unreadable(owner_of(state).file_.path(), "{} ({})",
                     is_unusual ? "flowrun reads lossy JPEG of 8 bits; convert it to TIFF"
                                : "it is corrupt or not a JPEG image",
                     message.data());
  }

  /// libjpeg makes up pixels for damaged data, and only warns. Cameras cause the harmless warnings.
  static void judge_warning(j_common_ptr state, int level) {
    constexpr int most_padding = 8;
    const int code = state->err->msg_code;
    const bool is_padding =
        code == JWRN_EXTRANEOUS_DATA && (owner_of(state).state_.input_scan_number == 0 ||
                                         state->err->msg_parm.i[0] <= most_padding);
    if (level < 0 && !is_padding && code != JWRN_JFIF_MAJOR && code != JWRN_NOT_SEQUENTIAL)
      fail(state);
  }

  /// A scan of a few bytes costs a pass over the whole image.
  static void limit_scans(j_common_ptr state) {
    constexpr int most_scans = 100;
    const JpegDecoder& self = owner_of(state);
    if (self.state_.input_scan_number > most_scans)
      throw unreadable(self.file_.path(), "it has more than {} scans", most_scans);
  }

  InFile file_;
  std::int64_t position_ = 0;
  std::string buffer_;
  jpeg_error_mgr errors_{};
  jpeg_source_mgr source_{.init_source = [](j_decompress_ptr) {},
                          .fill_input_buffer = supply,
                          .skip_input_data = skip,
                          .resync_to_restart = jpeg_resync_to_restart,
                          .term_source = [](j_decompress_ptr) {}};
  jpeg_progress_mgr progress_{.progress_monitor = limit_scans};
  State state_{};
};

class JpegReader final : public Reader {
 public:
  JpegReader(std::string path, ArrayType stored) : path_(std::move(path)) {
    type = std::move(stored);
    axes.names = type.shape.size() == 2 ? "YX" : "YXS";
    block_shape = type.shape;
  }

  void read(const Box& box, std::byte* into) const override {
    JpegDecoder decoder(path_);
    if (decoder.type() != type) throw changed_during_run(path_);
    decoder.read(box, into);
  }

 private:
  std::string path_;
};

ReaderPtr open_jpeg(const std::string& path, const InputSpec& spec) {
  const JpegDecoder header(path);
  ReaderPtr reader = std::make_unique<JpegReader>(path, header.type());
  if (spec.decode != false) reader = upright(std::move(reader), header.orientation(), 0);
  return spec.axes ? with_axes(std::move(reader), *spec.axes, path, spec) : std::move(reader);
}

}  // namespace

FLOWRUN_MODULE_FORMAT(jpeg) = {
    .open = open_jpeg, .objection = [](const Parts&) -> std::string {
      return "flowrun only reads JPEG, which changes values; use .png or .tif";
    }};

}  // namespace flowrun::formats
