// Writes the chart's closed bars and its symbol's specification to MQL5\Files\Barsmith, for `barsmith train`.
#property version "1.00"
#property description "Exports this chart's bars and symbol for Barsmith."
#property script_show_inputs

#include <Barsmith/Signature.mqh>

input double Commission = -1;  // Commission per lot, in and out together (0 if none)
input int MostBars = 100000;  // The most bars to write

#define SPREAD_TICKS 100000

string Entry(const string key, const string value) {
    return key + " = " + value + "\n";
}

string Number(const string key, const double value) {
    return Entry(key, StringFormat("%.10g", value));
}

string Text(const string key, string value) {
    StringReplace(value, "\\", "\\\\");
    StringReplace(value, "\"", "\\\"");
    return Entry(key, "\"" + value + "\"");
}

// Points, averaged over recent ticks. A bar holds only its narrowest spread.
double MeanSpread() {
    MqlTick ticks[];
    int count = CopyTicks(_Symbol, ticks, COPY_TICKS_INFO, 0, SPREAD_TICKS);
    double total = 0;
    int quoted = 0;
    for (int i = 0; i < count; i++) {
        if (ticks[i].bid > 0 && ticks[i].ask >= ticks[i].bid) {
            total += ticks[i].ask - ticks[i].bid;
            quoted++;
        }
    }
    return quoted > 0 ? MathMax(NormalizeDouble(total / quoted / _Point, 1), 1.0) : 0.0;
}

// The points in one unit of the broker's swap, or -1 if that is unknown.
double PointsPerSwap(const double price) {
    long mode = SymbolInfoInteger(_Symbol, SYMBOL_SWAP_MODE);
    double point_value = BarsmithPointValue(_Symbol);
    if (mode == SYMBOL_SWAP_MODE_DISABLED)
        return 0.0;
    if (mode == SYMBOL_SWAP_MODE_POINTS)
        return 1.0;
    if (mode == SYMBOL_SWAP_MODE_INTEREST_CURRENT || mode == SYMBOL_SWAP_MODE_INTEREST_OPEN)
        return price / 100 / 360 / _Point;
    if (mode == SYMBOL_SWAP_MODE_CURRENCY_DEPOSIT && point_value > 0)
        return 1 / point_value;
    if (mode != SYMBOL_SWAP_MODE_CURRENCY_SYMBOL)
        return -1.0;
    bool in_profit_currency =
        SymbolInfoString(_Symbol, SYMBOL_CURRENCY_BASE) == SymbolInfoString(_Symbol, SYMBOL_CURRENCY_PROFIT);
    return (in_profit_currency ? 1.0 : price) / SymbolInfoDouble(_Symbol, SYMBOL_TRADE_CONTRACT_SIZE) / _Point;
}

string Specification(const double spread, const double price) {
    string days[] = {"none", "monday", "tuesday", "wednesday", "thursday", "friday"};
    int triple = (int)SymbolInfoInteger(_Symbol, SYMBOL_SWAP_ROLLOVER3DAYS);
    string text = Text("name", _Symbol);
    text += Number("digits", _Digits);
    text += Number("contract_size", SymbolInfoDouble(_Symbol, SYMBOL_TRADE_CONTRACT_SIZE));
    text += Text("base_currency", SymbolInfoString(_Symbol, SYMBOL_CURRENCY_BASE));
    text += Text("profit_currency", SymbolInfoString(_Symbol, SYMBOL_CURRENCY_PROFIT));
    text += Number("spread", spread);
    text += Number("commission", Commission);
    double points = PointsPerSwap(price);
    if (points >= 0) {
        text += Number("swap_long", points * SymbolInfoDouble(_Symbol, SYMBOL_SWAP_LONG));
        text += Number("swap_short", points * SymbolInfoDouble(_Symbol, SYMBOL_SWAP_SHORT));
    }
    text += Text("triple_swap_day", days[triple >= 1 && triple <= 5 ? triple : 0]);
    text += Number("min_lot", SymbolInfoDouble(_Symbol, SYMBOL_VOLUME_MIN));
    text += Number("max_lot", SymbolInfoDouble(_Symbol, SYMBOL_VOLUME_MAX));
    text += Number("lot_step", SymbolInfoDouble(_Symbol, SYMBOL_VOLUME_STEP));
    return text + Number("stops_level", (double)SymbolInfoInteger(_Symbol, SYMBOL_TRADE_STOPS_LEVEL));
}

string Row(const MqlRates &bar) {
    return TimeToString(bar.time, TIME_DATE) + "\t" + TimeToString(bar.time, TIME_SECONDS) + "\t" +
           DoubleToString(bar.open, _Digits) + "\t" + DoubleToString(bar.high, _Digits) + "\t" +
           DoubleToString(bar.low, _Digits) + "\t" + DoubleToString(bar.close, _Digits) + "\t" +
           IntegerToString(bar.tick_volume) + "\t" + IntegerToString(bar.spread) + "\n";
}

// The file appears whole or not at all.
bool Save(const string name, const string heading, const MqlRates &rows[]) {
    string scratch = name + ".partial";
    int file = FileOpen(scratch, FILE_WRITE | FILE_TXT | FILE_ANSI, 0, CP_UTF8);
    if (file == INVALID_HANDLE)
        return false;
    bool written = FileWriteString(file, heading) > 0;
    for (int i = 0; written && i < ArraySize(rows); i++)
        written = FileWriteString(file, Row(rows[i])) > 0;
    FileClose(file);
    if (written && FileMove(scratch, 0, name, FILE_REWRITE))
        return true;
    FileDelete(scratch);
    return false;
}

string Export() {
    if (Commission < 0)
        return "Run this again and enter your commission per lot, or 0 if there is none.";
    MqlRates rates[];
    MqlRates none[];
    int kept = TerminalInfoInteger(TERMINAL_MAXBARS) - 1;  // asking for more gives none at all
    int count = CopyRates(_Symbol, _Period, 1, MostBars < kept ? MostBars : kept, rates);
    double spread = MeanSpread();
    if (count < 1 || spread == 0)
        return "The terminal is still loading this symbol's history: run this again in a minute.";
    string name = _Symbol;
    string forbidden = "\\/:*?\"<>|";
    for (int i = 0; i < StringLen(forbidden); i++)
        StringReplace(name, StringSubstr(forbidden, i, 1), "_");
    string bars = name + "_" + StringSubstr(EnumToString(_Period), 7) + ".csv";
    if (!Save("Barsmith\\" + bars, "<DATE>\t<TIME>\t<OPEN>\t<HIGH>\t<LOW>\t<CLOSE>\t<TICKVOL>\t<SPREAD>\n", rates) ||
        !Save("Barsmith\\" + name + ".toml", Specification(spread, rates[count - 1].close), none))
        return "Cannot write in MQL5\\Files\\Barsmith (" + IntegerToString(GetLastError()) + ").";
    return "Wrote " + IntegerToString(count) + " bars to MQL5\\Files\\Barsmith. Train with --bars " + bars +
           " --symbol " + name + ".toml";
}

void OnStart() {
    Alert("Barsmith: " + Export());
}
