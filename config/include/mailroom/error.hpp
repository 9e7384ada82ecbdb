#pragma once

#include <stdexcept>

namespace mailroom {

/// The base of all that mailroom throws. The text names the cause and the way out.
class error : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// A setting, name, option or message that can never work as given. Commands exit with 2.
class usage_error : public error {
public:
  using error::error;
};

/// The broker or database cannot serve now. A handler that lets this escape loses no attempt.
class unavailable : public error {
public:
  using error::error;
};

/// There is no room now: the destination is at its backlog limit, or too many sends are waiting.
class overloaded : public unavailable {
public:
  using unavailable::unavailable;
};

/// No reply came in time. The request may still have been handled.
class request_timed_out : public error {
public:
  using error::error;
};

/// The request's handler failed for good. The text holds its error.
class request_failed : public error {
public:
  using error::error;
};

/// An outage that waiting will not end, such as a full disk, so callers are told at once.
class needs_repair : public unavailable {
public:
  using unavailable::unavailable;
};

} // namespace mailroom
