// MQL5's sockets over real ones, as awkward as the reference allows. They reach only 127.0.0.1.
#include <arpa/inet.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

enum Quirk { NO_SOCKETS = 1, SHORT_WRITES = 2, SHORT_READS = 4, WHOLE_READS = 8, FALSE_ONE = 16 };
extern "C" {
int quirks = 0;
int open_sockets = 0;
}

inline ulong GetTickCount64() {
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

inline int failing(int error) { return last_error = error, -1; }

inline int SocketCreate() {
    if (quirks & NO_SOCKETS) return failing(ERR_FUNCTION_NOT_ALLOWED);
    __atomic_add_fetch(&open_sockets, 1, __ATOMIC_RELAXED);
    return socket(AF_INET, SOCK_STREAM, 0);
}

inline bool SocketClose(int handle) {
    __atomic_sub_fetch(&open_sockets, 1, __ATOMIC_RELAXED);
    return close(handle) == 0;
}

inline bool SocketConnect(int handle, const string server, uint port, uint) {
    if (server.units != u"127.0.0.1") return failing(ERR_FUNCTION_NOT_ALLOWED), false;
    sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
    return connect(handle, (sockaddr *)&address, sizeof address) == 0 || (failing(5272), false);
}

inline bool SocketTimeouts(int handle, uint send_ms, uint) {
    timeval limit{send_ms / 1000, send_ms % 1000 * 1000};
    return setsockopt(handle, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) == 0;
}

inline int SocketSend(int handle, const Array<uchar> &buffer, uint size) {
    require(size > 0 && size <= buffer.size(), "SocketSend out of range");
    long sent = send(handle, &buffer[0], quirks & SHORT_WRITES ? (size + 2) / 3 : size, MSG_NOSIGNAL);
    return sent < 0 ? failing(5273) : sent;
}

inline uint SocketIsReadable(const int handle) {
    int queued = 0;
    ioctl(handle, FIONREAD, &queued);
    return queued == 0 && quirks & FALSE_ONE ? 1 : queued;
}

// With WHOLE_READS it gives all that was asked for, or loses what came and fails.
inline int SocketRead(int handle, Array<uchar> &buffer, uint most, uint timeout_ms) {
    require(most > 0 && timeout_ms > 0, "SocketRead needs a size, and a timeout of 0 means two minutes");
    if (buffer.size() < most) ArrayResize(buffer, most);
    ulong deadline = GetTickCount64() + timeout_ms;
    uint got = 0;
    do {
        pollfd waiting{handle, POLLIN, 0};
        long left = deadline - GetTickCount64();
        if (poll(&waiting, 1, left > 0 ? left : 0) < 1) return failing(5273);
        long more = recv(handle, &buffer[got], quirks & SHORT_READS && most - got > 7 ? 7 : most - got, 0);
        if (more <= 0) return failing(5273);
        got += more;
    } while (quirks & WHOLE_READS && got < most);
    return got;
}
