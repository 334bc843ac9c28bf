// MQL5's types, and the functions that need no terminal. Mistakes that stop a real program throw.
#include <cmath>
#include <codecvt>
#include <cstring>
#include <locale>
#include <string>
#include <vector>

using uchar = unsigned char;
using ushort = unsigned short;
using uint = unsigned;
using ulong = unsigned long;
using datetime = long;

inline void require(bool holds, const char *otherwise) {
    if (!holds) throw otherwise;
}

struct string {
    std::u16string units;
    string() = default;
    explicit string(std::u16string text) : units(text) {}
    explicit string(const std::string &bytes) : units(Codec("?", u"?").from_bytes(bytes)) {}
    std::string utf8() const { return Codec("?", u"?").to_bytes(units); }
    string operator+(const string &more) const { return string(units + more.units); }
    void operator+=(const string &more) { units += more.units; }
    bool operator==(const string &other) const { return units == other.units; }
    bool operator!=(const string &other) const { return units != other.units; }
    using Codec = std::wstring_convert<std::codecvt_utf8_utf16<char16_t>, char16_t>;
};

template <class T> struct Array {
    std::vector<T> items;
    Array() = default;
    Array(std::initializer_list<T> values) : items(values) {}
    Array(const Array &) = delete;  // arrays travel only by reference
    T &operator[](long index) { return require(0 <= index && index < size(), "array out of range"), items[index]; }
    const T &operator[](long index) const { return const_cast<Array &>(*this)[index]; }
    long size() const { return items.size(); }
};

template <class T, int N> struct Fixed {
    T items[N];
    T &operator[](long index) { return require(0 <= index && index < N, "array out of range"), items[index]; }
    const T &operator[](long index) const { return const_cast<Fixed &>(*this)[index]; }
};

template <class T> int ArraySize(const Array<T> &array) { return array.size(); }

template <class T> int ArrayResize(Array<T> &array, int size, int = 0) {
    require(size >= 0, "negative array size");
    T junk;  // new elements hold whatever was there
    memset(&junk, 0xA5, sizeof junk);
    array.items.resize(size, junk);
    return size;
}

template <class T> int ArrayCopy(Array<T> &to, const Array<T> &from, int at, int start, int count) {
    require(count > 0 && start >= 0 && start + count <= from.size() && at + count <= to.size(), "ArrayCopy out of range");
    memcpy(&to[at], &from[start], count * sizeof(T));
    return count;
}

template <class T> bool ArrayRemove(Array<T> &array, uint start, uint count) {
    require(start + count <= array.size(), "ArrayRemove out of range");
    array.items.erase(array.items.begin() + start, array.items.begin() + start + count);
    return true;
}

template <class T> void ZeroMemory(T &value) { value = T(); }

inline double MathAbs(double value) { return std::fabs(value); }
inline double MathFloor(double value) { return std::floor(value); }
inline double MathSqrt(double value) { return std::sqrt(value); }
inline double MathMax(double one, double other) { return std::fmax(one, other); }
inline double MathMin(double one, double other) { return std::fmin(one, other); }
inline bool MathIsValidNumber(double value) { return std::isfinite(value); }
inline double NormalizeDouble(double value, int digits) {
    require(0 <= digits && digits <= 8, "NormalizeDouble takes up to 8 digits");
    return std::round(value * std::pow(10, digits)) / std::pow(10, digits);
}

inline int StringLen(string text) { return text.units.size(); }
inline int StringFind(string text, string part) { return text.units.find(part.units); }
inline string StringSubstr(string text, int start, int length = -1) { return string(text.units.substr(start, length)); }
inline string IntegerToString(long number) { return string(std::to_string(number)); }
inline long StringToInteger(string text) { return atol(text.utf8().c_str()); }
inline ushort StringGetCharacter(const string &text, int at) {
    return require(0 <= at && at < (int)text.units.size(), "string out of range"), text.units[at];
}

// It copies and counts the final zero, and never shrinks the array.
inline int StringToCharArray(string text, Array<uchar> &array, int start, int count, uint codepage) {
    require(start == 0 && count == WHOLE_ARRAY && codepage == CP_UTF8, "StringToCharArray would lose text");
    std::string bytes = text.utf8() + '\0';
    if (array.size() < (long)bytes.size()) ArrayResize(array, bytes.size());
    memcpy(&array[0], bytes.data(), bytes.size());
    return bytes.size();
}

inline string CharArrayToString(const Array<uchar> &array, int start, int count, uint codepage) {
    require(count > 0 && start + count <= array.size() && codepage == CP_UTF8, "CharArrayToString out of range");
    return string(std::string(std::string((const char *)&array[start], count).c_str()));
}

inline thread_local int last_error = 0;
inline int GetLastError() { return last_error; }
inline void ResetLastError() { last_error = 0; }
