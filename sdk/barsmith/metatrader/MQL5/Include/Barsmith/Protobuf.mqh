// The parts of the protocol buffer encoding that flat messages need.
#ifndef BARSMITH_PROTOBUF
#define BARSMITH_PROTOBUF

#define PB_VARINT 0
#define PB_FIXED64 1
#define PB_BYTES 2
#define PB_FIXED32 5

union PbBits {
    double real;
    long whole;
};

// A number is in `value`. Anything else is `size` bytes from `start`.
struct PbField {
    int number;
    ulong value;
    int start;
    int size;
};

void PbByte(uchar &out[], const ulong value) {
    int at = ArraySize(out);
    ArrayResize(out, at + 1, 1024);
    out[at] = (uchar)(value & 0xFF);
}

void PbAppend(uchar &out[], const uchar &data[], const int start, const int size) {
    int at = ArraySize(out);
    ArrayResize(out, at + size, 1024);
    if (size > 0)
        ArrayCopy(out, data, at, start, size);
}

void PbVarint(uchar &out[], ulong value) {
    while (value > 0x7F) {
        PbByte(out, value | 0x80);
        value >>= 7;
    }
    PbByte(out, value);
}

// Its length, then its UTF-8. StringToCharArray also copies and counts a final zero.
void PbText(uchar &out[], const string text) {
    uchar bytes[];
    int size = StringLen(text) == 0 ? 0 : StringToCharArray(text, bytes, 0, WHOLE_ARRAY, CP_UTF8) - 1;
    PbVarint(out, (ulong)size);
    PbAppend(out, bytes, 0, size);
}

void PbPutNumber(uchar &out[], const int number, const long value) {
    PbVarint(out, (ulong)(number * 8 + PB_VARINT));
    PbVarint(out, (ulong)value);
}

void PbPutText(uchar &out[], const int number, const string text) {
    PbVarint(out, (ulong)(number * 8 + PB_BYTES));
    PbText(out, text);
}

// Little-endian, 8 bytes each: a `bytes` table, or a packed `sfixed64`.
void PbPutLongs(uchar &out[], const int number, const long &values[]) {
    int count = ArraySize(values);
    PbVarint(out, (ulong)(number * 8 + PB_BYTES));
    PbVarint(out, (ulong)(8 * count));
    int at = ArraySize(out);
    ArrayResize(out, at + 8 * count, 1024);
    for (int i = 0; i < count; i++) {
        ulong bits = (ulong)values[i];
        for (int shift = 0; shift < 64; shift += 8)
            out[at++] = (uchar)((bits >> shift) & 0xFF);
    }
}

// A `bytes` table, or a packed `double`.
void PbPutDoubles(uchar &out[], const int number, const double &values[]) {
    long words[];
    ArrayResize(words, ArraySize(values));
    PbBits bits;
    for (int i = 0; i < ArraySize(values); i++) {
        bits.real = values[i];
        words[i] = bits.whole;
    }
    PbPutLongs(out, number, words);
}

bool PbReadVarint(const uchar &data[], int &at, const int end, ulong &value) {
    value = 0;
    for (int shift = 0; shift < 64 && at < end; shift += 7) {
        ulong part = data[at++];
        value |= (part & 0x7F) << shift;
        if (part < 0x80)
            return true;
    }
    return false;
}

// Reads the field at `at` and moves past it. False if it is damaged or runs beyond `end`.
bool PbNext(const uchar &data[], int &at, const int end, PbField &field) {
    ZeroMemory(field);
    ulong key = 0;
    ulong size = 0;
    if (!PbReadVarint(data, at, end, key))
        return false;
    field.number = (int)(key >> 3);
    int kind = (int)(key & 7);
    if (kind == PB_VARINT)
        return PbReadVarint(data, at, end, field.value);
    if (kind == PB_FIXED64)
        size = 8;
    else if (kind == PB_FIXED32)
        size = 4;
    else if (kind != PB_BYTES || !PbReadVarint(data, at, end, size))
        return false;
    if (size > (ulong)(end - at))
        return false;
    field.start = at;
    field.size = (int)size;
    at += field.size;
    return true;
}

string PbGetText(const uchar &data[], const PbField &field) {
    if (field.size == 0)
        return "";
    return CharArrayToString(data, field.start, field.size, CP_UTF8);
}

void PbGetDoubles(const uchar &data[], const PbField &field, double &values[]) {
    ArrayResize(values, field.size / 8);
    PbBits bits;
    for (int i = 0; i < ArraySize(values); i++) {
        ulong word = 0;
        for (int k = 7; k >= 0; k--)
            word = (word << 8) | data[field.start + 8 * i + k];
        bits.whole = (long)word;
        values[i] = bits.real;
    }
}

#endif
