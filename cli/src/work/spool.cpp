#include "work/spool.hpp"

#include <cstdlib>

#include <fcntl.h>

namespace mailroom::cli {
namespace {

constexpr std::size_t most_in_memory = 1 << 20;
constexpr const char* file_name = "the temporary file for the command's output (see TMPDIR)";

descriptor temporary_file() {
  const char* const folder = std::getenv("TMPDIR");
  auto path =
      std::string{folder != nullptr && *folder != '\0' ? folder : "/tmp"} + "/mailroomXXXXXX";
  descriptor file{::mkostemp(path.data(), O_CLOEXEC)};
  if (const int code = errno; !file)
    throw system_failure{std::string{"cannot create "} + file_name, code};
  ::unlink(path.c_str());
  return file;
}

} // namespace

void spool::append(std::string_view bytes) {
  if (recent_.size() + bytes.size() > most_in_memory) {
    if (!file_)
      file_ = temporary_file();
    output{file_.get(), file_name}.write(recent_);
    recent_.clear();
  }
  recent_ += bytes;
  size_ += bytes.size();
}

std::string spool::text() const {
  std::string whole;
  whole.reserve(size_);
  for_each_part([&](std::string_view part) { return whole += part, true; });
  return whole;
}

bool spool::copy_to(const output& target, const give_up& stop) const {
  return for_each_part([&](std::string_view part) { return target.write(part, stop); });
}

bool spool::for_each_part(const std::function<bool(std::string_view)>& take) const {
  std::string chunk(file_ ? most_in_memory : 0, '\0');
  for (off_t offset = 0; file_;) {
    const auto size = ::pread(file_.get(), chunk.data(), chunk.size(), offset);
    if (const int code = errno; size < 0)
      throw system_failure{std::string{"cannot read "} + file_name, code};
    if (size == 0)
      break;
    if (!take({chunk.data(), static_cast<std::size_t>(size)}))
      return false;
    offset += size;
  }
  return take(recent_);
}

} // namespace mailroom::cli
