// Messages between the supervisor and its worker.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "formats/io/file.hpp"

namespace flowrun::batch {

struct Message {
  enum class Kind : std::uint64_t {
    task,   ///< to the worker: a position in Batch::tasks
    draft,  ///< the report so far, in case no more comes
    trace,  ///< a report whose timeline has all the spans for --trace
    report,
  };
  Kind kind = Kind::task;
  std::string text;
};

class Channel {
 public:
  Channel() = default;
  /// The two ends of one connection.
  static std::pair<Channel, Channel> connect();

  /// Does nothing where the other end has gone, which `receive` then tells.
  void send(Message::Kind kind, std::string_view text) const;
  /// Waits for a message. Nothing once the other end has gone.
  [[nodiscard]] std::optional<Message> receive() const;
  /// Whether `receive` has an answer within that time. A signal ends the wait early.
  bool wait(std::chrono::milliseconds patience) const;
  /// Tells the other end that no more will come, and waits that long for it to go.
  void hang_up(std::chrono::milliseconds patience) const;

 private:
  explicit Channel(int socket) : socket_(socket) {}
  bool read_exactly(char* bytes, std::size_t count) const;

  formats::Descriptor socket_;
};

}  // namespace flowrun::batch
