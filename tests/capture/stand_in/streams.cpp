// The stand-in's three calls over static C++ streams, which fflush does not reach.
#include <fstream>
#include <list>

static std::list<std::ofstream> streams;

extern "C" {
void* open_stream(const char* path, const char*) { return &streams.emplace_back(path); }
void put(const char* text, std::ofstream* stream) { while (*text) stream->put(*text++); }
void close_stream(std::ofstream* stream) { stream->close(); }
}
