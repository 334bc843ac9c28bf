// HTTP/2 headers (RFC 7541) with no tables and no Huffman code, which gRPC's own server allows.
#ifndef BARSMITH_HPACK
#define BARSMITH_HPACK

#include <Barsmith/Protobuf.mqh>

// For ASCII text. A length of 127 or more goes on as a varint.
void HpackText(uchar &out[], const string text) {
    int size = StringLen(text);
    PbByte(out, (ulong)(size < 127 ? size : 127));
    if (size >= 127)
        PbVarint(out, (ulong)(size - 127));
    for (int i = 0; i < size; i++)
        PbByte(out, StringGetCharacter(text, i));
}

void HpackPut(uchar &out[], const string name, const string value) {
    PbByte(out, 0);
    HpackText(out, name);
    HpackText(out, value);
}

// `mask` covers the bits that the number has in its first byte.
bool HpackNumber(const uchar &block[], int &at, const int mask, int &value) {
    if (at >= ArraySize(block))
        return false;
    value = block[at++] & mask;
    ulong rest = 0;
    if (value == mask && (!PbReadVarint(block, at, ArraySize(block), rest) || rest > 0xFFFFFF))
        return false;
    value += (int)rest;
    return true;
}

int HpackHexDigit(const uchar letter) {
    return letter <= '9' ? letter & 15 : (letter & 15) + 9;
}

// Undoes gRPC's percent-encoding. Huffman-coded text is skipped and reads as empty.
bool HpackReadText(const uchar &block[], int &at, string &text) {
    int first = at;
    int size = 0;
    if (!HpackNumber(block, at, 0x7F, size) || size > ArraySize(block) - at)
        return false;
    int end = at + size;
    uchar bytes[];
    for (int i = at; i < end && block[first] < 0x80; i++) {
        if (block[i] == '%' && i + 2 < end) {
            PbByte(bytes, (ulong)(HpackHexDigit(block[i + 1]) * 16 + HpackHexDigit(block[i + 2])));
            i += 2;
        } else
            PbByte(bytes, block[i]);
    }
    text = "";
    if (ArraySize(bytes) > 0)
        text = CharArrayToString(bytes, 0, ArraySize(bytes), CP_UTF8);
    at = end;
    return true;
}

// Picks grpc-status and grpc-message out of a block of headers. False if the block is damaged.
bool HpackStatus(const uchar &block[], string &status, string &message) {
    int at = 0;
    while (at < ArraySize(block)) {
        int first = block[at];
        bool indexed = first >= 0x80;
        bool resizes_table = (first & 0xE0) == 0x20;
        int mask = indexed ? 0x7F : (first >= 0x40 ? 0x3F : (resizes_table ? 0x1F : 0x0F));
        int index = 0;
        if (!HpackNumber(block, at, mask, index))
            return false;
        if (indexed || resizes_table)
            continue;
        string name = "";
        string value = "";
        if ((index == 0 && !HpackReadText(block, at, name)) || !HpackReadText(block, at, value))
            return false;
        if (name == "grpc-status")
            status = value;
        if (name == "grpc-message")
            message = value;
    }
    return true;
}

#endif
