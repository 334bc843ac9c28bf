// The terminal's functions, declared as in the MQL5 reference and answered by program.py.
#include "language.h"
#include "sockets.h"
#undef SEEK_SET
#define SEEK_SET SEEK_FROM_START

struct Value {
    char kind;  // n: whole, r: real, s: UTF-8, b: bytes, or numpy's letter for an array's elements
    long whole;
    double real;
    const void *data;
    long size;
    template <class T> operator T() const {
        if constexpr (std::is_same_v<T, string>) return string(std::string((const char *)data, size));
        else return std::is_floating_point_v<T> ? T(real) : T(whole);
    }
    template <class T> int into(Array<T> &array) const {
        if (whole < 0) return -1;
        ArrayResize(array, size / sizeof(T));
        memcpy(array.items.data(), data, size);
        return array.size();
    }
};
extern "C" {
int (*answer)(const char *function, const Value *arguments, int count, Value *result) = nullptr;
}

template <class T> Value to_value(const T &value) {
    if constexpr (std::is_floating_point_v<T>) return {'r', 0, value};
    else if constexpr (std::is_class_v<T>) return {'b', 0, 0, &value, sizeof value};
    else return {'n', (long)value};
}
inline Value to_value(const char *text) { return {'s', 0, 0, text, (long)strlen(text)}; }
inline Value to_value(const string &text) { return {'u', 0, 0, text.units.data(), 2 * (long)text.units.size()}; }
template <class T> Value to_value(const Array<T> &array) {
    char kind = std::is_same_v<T, double> ? 'd' : std::is_same_v<T, long> ? 'q' : std::is_same_v<T, ulong> ? 'Q' : 'b';
    return {kind, 0, 0, array.items.data(), array.size() * (long)sizeof(T)};
}
template <class... T> Value ask(const char *function, const T &...arguments) {
    Value given[] = {to_value(arguments)..., {}}, result{};
    int error = answer(function, given, sizeof...(T), &result);
    require(error >= 0, "the terminal raised an exception");
    if (error) last_error = error;
    return result;
}
#define ASK(...) { return ask(__func__ __VA_OPT__(, ) __VA_ARGS__); }

#pragma pack(push, 1)
struct MqlRates { datetime time; double open, high, low, close; long tick_volume; int spread; long real_volume; };
struct MqlTick { datetime time; double bid, ask; };
#pragma pack(pop)
struct MqlTradeRequest {
    ENUM_TRADE_REQUEST_ACTIONS action;
    ulong magic, deviation, position;
    string symbol, comment;
    double volume, price, sl, tp;
    ENUM_ORDER_TYPE type;
    ENUM_ORDER_TYPE_FILLING type_filling;
};
struct MqlTradeResult { uint retcode; double volume; string comment; };

#define _Symbol ask("_Symbol").operator string()
#define _Period ask("_Period").operator ENUM_TIMEFRAMES()
#define _Digits ask("_Digits").operator int()
#define _Point ask("_Point").operator double()

// Inputs and resources are filled in once the program is loaded.
inline std::vector<void (*)()> loaders;
#define LOADED(type, name, first, load) \
    type loaded_##name first;           \
    const type &name = loaded_##name;   \
    int loader_##name = (loaders.push_back([] { load; }), 0);
#define INPUT(type, name, value) \
    LOADED(type, name, = value, loaded_##name = ask("input", #name, loaded_##name).operator type())
#define RESOURCE(file, name) LOADED(Array<uchar>, name, , ask("resource", file).into(loaded_##name))
#define EVENT(name, call)                       \
    extern "C" const char *name(long *result) { \
        try { call; } catch (const char *stop) { return stop; } \
        return nullptr;                         \
    }

inline void Print(string text) { ask("Print", text); }
inline void Alert(string text) { ask("Print", text); }
inline void Comment(string text) { ask("Comment", text); }
inline bool EventSetTimer(int seconds) ASK(seconds)
inline void EventKillTimer() { ask("EventSetTimer", 0); }

template <class... T> string StringFormat(string format, T... values) ASK(format, values...)
inline string DoubleToString(double value, int digits) ASK(value, digits)
inline string TimeToString(datetime value, int mode = TIME_DATE | TIME_MINUTES) ASK(value, mode)
inline string EnumToString(ENUM_TIMEFRAMES value) ASK(value)
inline string EnumToString(ENUM_ONNX_FLAGS value) { return ask("onnx_flag", value); }
inline void StringToUpper(string &text) { text = ask("method", text, "upper").operator string(); }
inline void StringTrimLeft(string &text) { text = ask("method", text, "lstrip").operator string(); }
inline void StringTrimRight(string &text) { text = ask("method", text, "rstrip").operator string(); }
inline void StringReplace(string &text, const string find, const string with) {
    text = ask("method", text, "replace", find, with).operator string();
}

inline datetime TimeCurrent() ASK()
inline datetime TimeTradeServer() ASK()
inline datetime TimeGMT() ASK()
inline int PeriodSeconds(ENUM_TIMEFRAMES period) ASK(period)
inline int MQLInfoInteger(ENUM_MQL_INFO_INTEGER property) { return ask("get", "broker", property.name); }
inline int TerminalInfoInteger(ENUM_TERMINAL_INFO_INTEGER property) { return ask("get", "broker", property.name); }

#define PROPERTY(type, function, kind, of) \
    inline type function(kind property) { return ask("get", of, property.name); }
PROPERTY(double, AccountInfoDouble, ENUM_ACCOUNT_INFO_DOUBLE, "account")
PROPERTY(long, AccountInfoInteger, ENUM_ACCOUNT_INFO_INTEGER, "account")
PROPERTY(string, AccountInfoString, ENUM_ACCOUNT_INFO_STRING, "account")
PROPERTY(double, PositionGetDouble, ENUM_POSITION_PROPERTY_DOUBLE, "position")
PROPERTY(long, PositionGetInteger, ENUM_POSITION_PROPERTY_INTEGER, "position")
PROPERTY(string, PositionGetString, ENUM_POSITION_PROPERTY_STRING, "position")
PROPERTY(long, OrderGetInteger, ENUM_ORDER_PROPERTY_INTEGER, "order")
PROPERTY(string, OrderGetString, ENUM_ORDER_PROPERTY_STRING, "order")

inline double SymbolInfoDouble(string name, ENUM_SYMBOL_INFO_DOUBLE property) { return ask("symbol", name, property.name); }
inline long SymbolInfoInteger(string name, ENUM_SYMBOL_INFO_INTEGER property) { return ask("symbol", name, property.name); }
inline string SymbolInfoString(string name, ENUM_SYMBOL_INFO_STRING property) { return ask("symbol", name, property.name); }
inline bool SymbolInfoTick(string symbol, MqlTick &tick) {
    return memcpy(&tick, ask("SymbolInfoTick", symbol).data, sizeof tick);
}

inline long SeriesInfoInteger(string, ENUM_TIMEFRAMES, ENUM_SERIES_INFO_INTEGER property) {
    return ask("get", "broker", property.name);
}
inline datetime iTime(const string symbol, ENUM_TIMEFRAMES period, int shift) ASK(symbol, period, shift)
inline int CopyRates(string symbol, ENUM_TIMEFRAMES period, int start, int count, Array<MqlRates> &rates) {
    return ask("CopyRates", symbol, period, start, count).into(rates);
}
inline int CopyTime(string symbol, ENUM_TIMEFRAMES period, datetime start, datetime stop, Array<datetime> &times) {
    return ask("CopyTime", symbol, period, start, stop).into(times);
}
inline int CopyTicks(string symbol, Array<MqlTick> &ticks, uint flags, ulong from, uint count) {
    return ask("CopyTicks", symbol, flags, from, count).into(ticks);
}

inline int PositionsTotal() ASK()
inline ulong PositionGetTicket(int index) ASK(index)
inline bool PositionSelect(string symbol) ASK(symbol)
inline bool PositionSelectByTicket(ulong ticket) ASK(ticket)
inline int OrdersTotal() ASK()
inline ulong OrderGetTicket(int index) ASK(index)
inline bool HistorySelectByPosition(ulong position) ASK(position)
inline int HistoryDealsTotal() ASK()
inline ulong HistoryDealGetTicket(int index) ASK(index)
inline long HistoryDealGetInteger(ulong ticket, ENUM_DEAL_PROPERTY_INTEGER property) ASK(ticket, property.name)
inline bool OrderCalcMargin(ENUM_ORDER_TYPE action, string symbol, double volume, double price, double &margin) {
    return margin = ask("OrderCalcMargin", action, symbol, volume, price), true;
}
inline bool OrderCalcProfit(ENUM_ORDER_TYPE action, string symbol, double volume, double open, double close,
                            double &profit) {
    Value answered = ask("OrderCalcProfit", action, symbol, volume, open, close);
    return profit = answered.real, answered.whole;
}
inline bool OrderSend(MqlTradeRequest &r, MqlTradeResult &result) {
    Value answered = ask("OrderSend", r.action, r.magic, r.deviation, r.position, r.symbol, r.comment, r.volume,
                         r.price, r.sl, r.tp, r.type, r.type_filling);
    result = {(uint)answered.whole, answered.real, answered.operator string()};
    return TRADE_RETCODE_PLACED <= result.retcode && result.retcode <= TRADE_RETCODE_DONE_PARTIAL;
}

inline int FileOpen(string name, int flags, short = '\t', uint codepage = 0) ASK(name, flags, codepage)
inline void FileClose(int file) { ask("FileClose", file); }
inline void FileFlush(int file) { ask("FileFlush", file); }
inline bool FileSeek(int file, long offset, ENUM_FILE_POSITION origin) ASK(file, offset, origin)
inline bool FileMove(const string from, int common, const string to, int flags) ASK(from, common, to, flags)
inline bool FileDelete(const string name) ASK(name)
inline uint FileWriteString(int file, const string text) ASK(file, text)
template <class T> uint FileWriteStruct(int file, const T &value) {
    static_assert(std::is_trivially_copyable_v<T>, "only simple structures can be written");
    return ask("FileWriteStruct", file, value);
}
template <class T> uint FileReadStruct(int file, T &value) {
    Value read = ask("FileReadStruct", file, sizeof value);
    return memcpy(&value, read.data, read.size), read.size;
}

inline long OnnxCreateFromBuffer(const Array<uchar> &buffer, ulong flags) ASK(buffer, flags)
inline bool OnnxRelease(long handle) ASK(handle)
inline bool OnnxSetInputShape(long handle, long index, const Array<ulong> &shape) ASK(handle, index, shape)
inline bool OnnxSetOutputShape(long handle, long index, const Array<ulong> &shape) ASK(handle, index, shape)
template <class... T> bool OnnxRun(long handle, ulong flags, Array<T> &...tensors) ASK(handle, flags, tensors...)

// Not MetaTrader's: how probe.mq5 and its tests hand each other arrays.
template <class T> void Given(Array<T> &array) { ask("Given").into(array); }
template <class T> void Give(const Array<T> &array) { ask("Give", array); }
