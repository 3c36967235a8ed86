// The stand-in's three calls over static C++ streams, which fflush does not reach.
#include <cstdlib>
#include <fstream>
#include <list>
#include <unistd.h>

// As PyPTO's pool of threads, it is destroyed after the streams, and fails in a fork.
static struct Pool {
    pid_t owner = getpid();
    ~Pool() { if (owner != getpid()) std::terminate(); }
} pool;

static std::list<std::ofstream> streams;

// As in a debug build of PyPTO, what is destroyed before the streams needs the interpreter lock.
extern "C" int PyGILState_Check();
static struct Guard {
    ~Guard() { if (!PyGILState_Check()) std::abort(); }
} guard;

extern "C" {
void* open_stream(const char* path, const char*) { return &streams.emplace_back(path); }
void put(const char* text, std::ofstream* stream) { while (*text) stream->put(*text++); }
void close_stream(std::ofstream* stream) { stream->close(); }
}
