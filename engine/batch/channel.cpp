#include "batch/channel.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "batch/failure.hpp"

namespace flowrun::batch {
namespace {

struct MessageHeader {
  Message::Kind kind;
  std::uint64_t length;
};

}  // namespace

std::pair<Channel, Channel> Channel::connect() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw system_failure("cannot connect to a worker");
  }
  return {Channel(ends[0]), Channel(ends[1])};
}

void Channel::send(Message::Kind kind, std::string_view text) const {
  const MessageHeader header{kind, text.size()};
  std::string packet(reinterpret_cast<const char*>(&header), sizeof header);
  packet += text;
  for (std::string_view rest = packet; !rest.empty();) {
    const auto sent =
        TEMP_FAILURE_RETRY(::send(socket_.number(), rest.data(), rest.size(), MSG_NOSIGNAL));
    if (sent < 0) return;
    rest.remove_prefix(static_cast<std::size_t>(sent));
  }
}

std::optional<Message> Channel::receive() const {
  MessageHeader header{};
  if (!read_exactly(reinterpret_cast<char*>(&header), sizeof header)) return std::nullopt;
  Message message{header.kind, std::string(header.length, '\0')};
  if (!read_exactly(message.text.data(), message.text.size())) return std::nullopt;
  return message;
}

bool Channel::wait(std::chrono::milliseconds patience) const {
  pollfd request{.fd = socket_.number(), .events = POLLIN};
  return poll(&request, 1, static_cast<int>(patience.count())) > 0;
}

void Channel::hang_up(std::chrono::milliseconds patience) const {
  shutdown(socket_.number(), SHUT_WR);
  wait(patience);
}

bool Channel::read_exactly(char* bytes, std::size_t count) const {
  for (std::size_t done = 0; done < count;) {
    const auto got = TEMP_FAILURE_RETRY(read(socket_.number(), bytes + done, count - done));
    if (got <= 0) return false;
    done += static_cast<std::size_t>(got);
  }
  return true;
}

}  // namespace flowrun::batch
