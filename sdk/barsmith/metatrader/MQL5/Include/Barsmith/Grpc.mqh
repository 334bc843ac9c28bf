// Unary gRPC over MQL5's own sockets: cleartext HTTP/2, one connection and one deadline per call.
// A connection kept from bar to bar would miss the server's pings and be dropped.
#ifndef BARSMITH_GRPC
#define BARSMITH_GRPC

#include <Barsmith/Hpack.mqh>

#define GRPC_PENDING (-1)
#define GRPC_OK 0
#define GRPC_DEADLINE_EXCEEDED 4
#define GRPC_INTERNAL 13
#define GRPC_UNAVAILABLE 14
#define GRPC_LARGEST_REPLY 4194304

#define H2_DATA 0
#define H2_HEADERS 1
#define H2_RST_STREAM 3
#define H2_SETTINGS 4
#define H2_PING 6
#define H2_GOAWAY 7
#define H2_WINDOW_UPDATE 8
#define H2_CONTINUATION 9

#define H2_ACK 1
#define H2_END_STREAM 1
#define H2_END_HEADERS 4
#define H2_PADDED 8
#define H2_PRIORITY 32

#define H2_TABLE_SIZE_SETTING 1
#define H2_WINDOW_SETTING 4
#define H2_FIRST_WINDOW 65535
#define H2_LARGEST_FRAME 16384

struct GrpcServer {
    string host;
    uint port;
    string token;  // empty for a server without tokens
    uint timeout_ms;
};

struct GrpcExchange {
    int socket;
    ulong deadline;
    uchar body[];  // the request, of which `queued` bytes have been put in frames
    int queued;
    long connection_window;
    long stream_window;
    long stream_credit;
    uchar outbox[];
    uchar inbox[];  // all that has come, of which `taken` bytes have been read
    int taken;
    uchar headers[];
    bool last_headers;
    uchar reply[];
    int status;
    string message;
};

bool GrpcEnd(GrpcExchange &call, const int status, const string message) {
    call.status = status;
    call.message = message;
    return false;
}

bool GrpcGarbled(GrpcExchange &call) {
    return GrpcEnd(call, GRPC_INTERNAL, "The reply is not cleartext gRPC. Check the port, and that the server has no TLS.");
}

// Milliseconds. It is never 0, which the terminal takes for two minutes.
uint GrpcTimeLeft(const GrpcExchange &call) {
    ulong now = GetTickCount64();
    return (uint)(call.deadline > now ? call.deadline - now : 1);
}

bool GrpcBroken(GrpcExchange &call) {
    if (GetTickCount64() + 20 >= call.deadline)  // the counter moves in steps of 16 ms
        return GrpcEnd(call, GRPC_DEADLINE_EXCEEDED, "The server did not answer in time.");
    return GrpcEnd(call, GRPC_UNAVAILABLE, "The server closed the connection before it answered.");
}

void GrpcPutNumber(uchar &out[], const int value, const int size) {
    for (int i = size - 1; i >= 0; i--)
        PbByte(out, (ulong)(value >> (8 * i)));
}

long GrpcNumber(const uchar &data[], const int start, const int size) {
    long value = 0;
    for (int i = 0; i < size; i++)
        value = (value << 8) | data[start + i];
    return value;
}

void GrpcFrame(uchar &out[], const int kind, const int flags, const int stream, const int size) {
    GrpcPutNumber(out, size, 3);
    GrpcPutNumber(out, kind, 1);
    GrpcPutNumber(out, flags, 1);
    GrpcPutNumber(out, stream, 4);
}

void GrpcQueueOpening(GrpcExchange &call, const GrpcServer &server, const string method) {
    string preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
    for (int i = 0; i < StringLen(preface); i++)
        PbByte(call.outbox, StringGetCharacter(preface, i));
    // With no header table the server sends every header in full. Large windows let it reply without waiting.
    GrpcFrame(call.outbox, H2_SETTINGS, 0, 0, 12);
    GrpcPutNumber(call.outbox, H2_TABLE_SIZE_SETTING, 2);
    GrpcPutNumber(call.outbox, 0, 4);
    GrpcPutNumber(call.outbox, H2_WINDOW_SETTING, 2);
    GrpcPutNumber(call.outbox, 2 * GRPC_LARGEST_REPLY, 4);
    GrpcFrame(call.outbox, H2_WINDOW_UPDATE, 0, 0, 4);
    GrpcPutNumber(call.outbox, 2 * GRPC_LARGEST_REPLY, 4);

    uchar block[];
    HpackPut(block, ":method", "POST");
    HpackPut(block, ":scheme", "http");
    HpackPut(block, ":path", method);
    HpackPut(block, ":authority", server.host + ":" + IntegerToString(server.port));
    HpackPut(block, "content-type", "application/grpc");
    HpackPut(block, "te", "trailers");
    HpackPut(block, "grpc-timeout", IntegerToString(server.timeout_ms) + "m");
    if (StringLen(server.token) > 0)
        HpackPut(block, "authorization", "Bearer " + server.token);
    GrpcFrame(call.outbox, H2_HEADERS, H2_END_HEADERS, 1, ArraySize(block));
    PbAppend(call.outbox, block, 0, ArraySize(block));
}

// As much of the request as the server's windows allow.
void GrpcQueueBody(GrpcExchange &call) {
    while (true) {
        int left = ArraySize(call.body) - call.queued;
        long size = left < H2_LARGEST_FRAME ? left : H2_LARGEST_FRAME;
        if (size > call.connection_window)
            size = call.connection_window;
        if (size > call.stream_window + call.stream_credit - call.queued)
            size = call.stream_window + call.stream_credit - call.queued;
        if (size <= 0)
            return;
        GrpcFrame(call.outbox, H2_DATA, size == left ? H2_END_STREAM : 0, 1, (int)size);
        PbAppend(call.outbox, call.body, call.queued, (int)size);
        call.queued += (int)size;
        call.connection_window -= size;
    }
}

// One write for all that is queued: small separate ones can each wait 40 ms for an acknowledgement.
bool GrpcFlush(GrpcExchange &call) {
    while (ArraySize(call.outbox) > 0) {
        int sent = SocketSend(call.socket, call.outbox, (uint)ArraySize(call.outbox));
        if (sent < 0 || GetTickCount64() > call.deadline)
            return GrpcBroken(call);
        ArrayRemove(call.outbox, 0, (uint)sent);
    }
    return true;
}

// Waits until `size` unread bytes are in the inbox.
bool GrpcReceive(GrpcExchange &call, const int size) {
    while (ArraySize(call.inbox) - call.taken < size) {
        if (ArraySize(call.inbox) > GRPC_LARGEST_REPLY)
            return GrpcEnd(call, GRPC_INTERNAL, "The reply is larger than 4 MiB.");
        if (GetTickCount64() > call.deadline)
            return GrpcBroken(call);
        // A read may wait for all that it asks for, so ask for what is queued, or else for one byte.
        uint ready = SocketIsReadable(call.socket);
        if (ready <= 1 && !GrpcFlush(call))
            return false;
        if (ready == 0)
            ready = 1;
        uchar chunk[];
        int got = SocketRead(call.socket, chunk, ready, GrpcTimeLeft(call));
        if (got < 0)
            return GrpcBroken(call);
        PbAppend(call.inbox, chunk, 0, got);
    }
    return true;
}

bool GrpcTakeHeaders(GrpcExchange &call) {
    string status = "";
    string message = "";
    if (!HpackStatus(call.headers, status, message))
        return GrpcGarbled(call);
    ArrayResize(call.headers, 0);
    if (!call.last_headers)
        return true;
    int code = (int)StringToInteger(status);
    if (code < 0 || IntegerToString(code) != status)
        return GrpcEnd(call, GRPC_INTERNAL, "The reply has no readable status. A proxy may be in between.");
    return GrpcEnd(call, code, message);
}

// A frame of the reply. False once the call has ended.
bool GrpcTakeReply(GrpcExchange &call, const int kind, const int flags, int start, int size) {
    if (kind != H2_CONTINUATION && (flags & H2_PADDED) != 0) {
        if (size == 0)
            return GrpcGarbled(call);
        size -= 1 + call.inbox[start];
        start += 1;
    }
    if (kind == H2_HEADERS && (flags & H2_PRIORITY) != 0) {
        size -= 5;
        start += 5;
    }
    if (size < 0 || (kind == H2_DATA && (flags & H2_END_STREAM) != 0))
        return GrpcGarbled(call);
    if (kind == H2_DATA) {
        PbAppend(call.reply, call.inbox, start, size);
        return true;
    }
    if (kind == H2_HEADERS)
        call.last_headers = (flags & H2_END_STREAM) != 0;
    PbAppend(call.headers, call.inbox, start, size);
    return (flags & H2_END_HEADERS) == 0 || GrpcTakeHeaders(call);
}

// False once the call has ended.
bool GrpcTakeFrame(GrpcExchange &call) {
    if (!GrpcReceive(call, 9))
        return false;
    int size = (int)GrpcNumber(call.inbox, call.taken, 3);
    int kind = call.inbox[call.taken + 3];
    int flags = call.inbox[call.taken + 4];
    long stream = GrpcNumber(call.inbox, call.taken + 5, 4) & 0x7FFFFFFF;
    if (size > H2_LARGEST_FRAME || (call.taken == 0 && kind != H2_SETTINGS))
        return GrpcGarbled(call);
    if (!GrpcReceive(call, 9 + size))
        return false;
    int start = call.taken + 9;
    call.taken = start + size;

    if (stream == 1 && (kind == H2_DATA || kind == H2_HEADERS || kind == H2_CONTINUATION))
        return GrpcTakeReply(call, kind, flags, start, size);
    if (stream == 1 && kind == H2_RST_STREAM)
        return GrpcEnd(call, GRPC_UNAVAILABLE, "The server cancelled the call.");
    if (kind == H2_GOAWAY && size >= 4 && GrpcNumber(call.inbox, start, 4) == 0)
        return GrpcEnd(call, GRPC_UNAVAILABLE, "The server is shutting down.");
    if (kind == H2_SETTINGS && (flags & H2_ACK) == 0) {
        for (int at = start; at + 6 <= start + size; at += 6)
            if (GrpcNumber(call.inbox, at, 2) == H2_WINDOW_SETTING)
                call.stream_window = GrpcNumber(call.inbox, at + 2, 4);
        GrpcFrame(call.outbox, H2_SETTINGS, H2_ACK, 0, 0);
    }
    if (kind == H2_PING && (flags & H2_ACK) == 0) {
        GrpcFrame(call.outbox, H2_PING, H2_ACK, 0, size);
        PbAppend(call.outbox, call.inbox, start, size);
    }
    if (kind == H2_WINDOW_UPDATE && size == 4 && stream == 0)
        call.connection_window += GrpcNumber(call.inbox, start, 4) & 0x7FFFFFFF;
    if (kind == H2_WINDOW_UPDATE && size == 4 && stream == 1)
        call.stream_credit += GrpcNumber(call.inbox, start, 4) & 0x7FFFFFFF;
    GrpcQueueBody(call);
    return true;
}

bool GrpcConnect(GrpcExchange &call, const GrpcServer &server) {
    ResetLastError();
    call.socket = SocketCreate();
    if (call.socket != INVALID_HANDLE && SocketConnect(call.socket, server.host, server.port, server.timeout_ms))
        return SocketTimeouts(call.socket, server.timeout_ms, server.timeout_ms) || GrpcBroken(call);
    int error = GetLastError();
    if (error == ERR_FUNCTION_NOT_ALLOWED)
        return GrpcEnd(call, GRPC_UNAVAILABLE,
                       "The terminal forbids this connection (4014). Add " + server.host +
                       " under Tools > Options > Expert Advisors. Indicators and the Strategy Tester have no sockets.");
    return GrpcEnd(call, GRPC_UNAVAILABLE,
                   "Cannot reach " + server.host + ":" + IntegerToString(server.port) + " (" +
                   IntegerToString(error) + "). Is the server running?");
}

// Calls a method such as "/barsmith.v1.Decisions/Decide" and returns its gRPC status.
// With GRPC_OK, `reply` holds the answer; otherwise `error` says why not.
int GrpcCall(const GrpcServer &server, const string method, const uchar &request[], uchar &reply[], string &error) {
    GrpcExchange call;
    call.deadline = GetTickCount64() + server.timeout_ms;
    call.queued = 0;
    call.taken = 0;
    call.connection_window = H2_FIRST_WINDOW;
    call.stream_window = H2_FIRST_WINDOW;
    call.stream_credit = 0;
    call.last_headers = false;
    call.status = GRPC_PENDING;
    PbByte(call.body, 0);  // not compressed
    GrpcPutNumber(call.body, ArraySize(request), 4);
    PbAppend(call.body, request, 0, ArraySize(request));
    GrpcQueueOpening(call, server, method);
    GrpcQueueBody(call);

    bool running = GrpcConnect(call, server) && GrpcFlush(call);
    while (running)
        running = GrpcTakeFrame(call);
    if (call.socket != INVALID_HANDLE)
        SocketClose(call.socket);

    int size = ArraySize(call.reply) - 5;
    if (call.status == GRPC_OK && (size < 0 || call.reply[0] != 0 || GrpcNumber(call.reply, 1, 4) != size))
        GrpcGarbled(call);
    ArrayResize(reply, 0);
    if (call.status == GRPC_OK)
        PbAppend(reply, call.reply, 5, size);
    error = call.message;
    return call.status;
}

#endif
