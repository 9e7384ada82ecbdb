// Preloaded into a server, it makes every sync by a background thread last for ever.

#include <unistd.h>

extern "C" int fdatasync(int) {
  while (gettid() != getpid())
    pause();
  return 0;
}
