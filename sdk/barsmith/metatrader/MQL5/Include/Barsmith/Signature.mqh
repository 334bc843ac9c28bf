// What every Barsmith model takes, read from the terminal, and what it gives back.
#ifndef BARSMITH_SIGNATURE
#define BARSMITH_SIGNATURE

#define SIDE_BUY 0
#define SIDE_SELL 1

#define HALT_NONE 0
#define HALT_HOLD 1
#define HALT_FLATTEN 2

#define BARSMITH_AGEING_SECONDS 36000.0

// One strategy's positions on one side of one symbol.
struct BarsmithHolding {
    int count;
    double lots;
    double profit;
    double aged_profit;
    double take;  // where positions differ, the nearest level
    double stop;
};

struct BarsmithInputs {
    string symbol;
    string timeframe;
    int bar_seconds;
    long opening_time;  // of the bar that is about to be traded
    double bars[];
    long times[];
    double account[];
    double limits[];
};

struct BarsmithTarget {
    double lots;  // 0 closes the side
    double take_distance;  // in price units; 0 for no level
    double stop_distance;
};

struct BarsmithDecision {
    BarsmithTarget sides[2];
    double support;
    double declined_lots;  // what the model wanted, where the smallest lot risks too much
    bool hold;  // the daily rollover: send no orders
    int halt;
    string blocked;  // why no position may open or grow, or ""
    string model;  // the version that answered
    string id;  // in the server's journal
};

// TimeCurrent stands still between ticks, and TimeTradeServer follows this computer's clock.
long BarsmithNow() {
    long ticked = (long)TimeCurrent();
    long counted = (long)TimeTradeServer();
    return ticked > counted ? ticked : counted;
}

// Selects the position at `index` and returns its ticket, or 0 if it is not this strategy's on this side.
ulong BarsmithPosition(const int index, const string symbol, const long magic, const int side) {
    ulong ticket = PositionGetTicket(index);
    if (ticket == 0 || PositionGetString(POSITION_SYMBOL) != symbol || PositionGetInteger(POSITION_MAGIC) != magic)
        return 0;
    if ((PositionGetInteger(POSITION_TYPE) == POSITION_TYPE_BUY) != (side == SIDE_BUY))
        return 0;
    return ticket;
}

// The higher of two levels if `sign` is 1, the lower if it is -1. A level of 0 is none.
double BarsmithFurther(const double sign, const double one, const double other) {
    return one == 0 || (other != 0 && sign * (other - one) > 0) ? other : one;
}

double BarsmithSign(const int side) {
    return side == SIDE_BUY ? 1.0 : -1.0;
}

void BarsmithReadHolding(const string symbol, const long magic, const int side, BarsmithHolding &held) {
    ZeroMemory(held);
    for (int i = 0; i < PositionsTotal(); i++) {
        if (BarsmithPosition(i, symbol, magic, side) == 0)
            continue;
        double profit = PositionGetDouble(POSITION_PROFIT);
        double age = (double)((long)TimeCurrent() - PositionGetInteger(POSITION_TIME));
        held.count++;
        held.lots += PositionGetDouble(POSITION_VOLUME);
        held.profit += profit;
        held.aged_profit += profit - MathAbs(profit) * MathMax(age, 0.0) / BARSMITH_AGEING_SECONDS;
        held.take = BarsmithFurther(-BarsmithSign(side), held.take, PositionGetDouble(POSITION_TP));
        held.stop = BarsmithFurther(BarsmithSign(side), held.stop, PositionGetDouble(POSITION_SL));
    }
}

bool BarsmithReadBars(const string symbol, const ENUM_TIMEFRAMES period, const int count, BarsmithInputs &inputs) {
    MqlRates rates[];
    if (CopyRates(symbol, period, 0, count + 1, rates) != count + 1)
        return false;
    if (MQLInfoInteger(MQL_TESTER) == 0 && SeriesInfoInteger(symbol, period, SERIES_SYNCHRONIZED) == 0)
        return false;
    inputs.opening_time = (long)rates[count].time;  // that bar is still forming, so the model never sees it
    inputs.bar_seconds = PeriodSeconds(period);
    ArrayResize(inputs.bars, 5 * count);
    ArrayResize(inputs.times, count);
    for (int i = 0; i < count; i++) {
        inputs.bars[5 * i] = rates[i].open;
        inputs.bars[5 * i + 1] = rates[i].high;
        inputs.bars[5 * i + 2] = rates[i].low;
        inputs.bars[5 * i + 3] = rates[i].close;
        inputs.bars[5 * i + 4] = (double)rates[i].tick_volume;
        inputs.times[i] = (long)rates[i].time;
    }
    return true;
}

void BarsmithReadAccount(const string symbol, const long magic, double &account[]) {
    ArrayResize(account, 11);
    account[0] = AccountInfoDouble(ACCOUNT_EQUITY);
    BarsmithHolding held;
    for (int side = SIDE_BUY; side <= SIDE_SELL; side++) {
        BarsmithReadHolding(symbol, magic, side, held);
        account[1 + 5 * side] = held.lots;
        account[2 + 5 * side] = held.profit;
        account[3 + 5 * side] = held.aged_profit;
        account[4 + 5 * side] = held.take;
        account[5 + 5 * side] = held.stop;
    }
}

// The broker's largest position, or `max_lots` if that is smaller and not 0.
double BarsmithMaxLots(const string symbol, const double max_lots) {
    double most = BarsmithFurther(-1.0, SymbolInfoDouble(symbol, SYMBOL_VOLUME_MAX), max_lots);
    return BarsmithFurther(-1.0, most, SymbolInfoDouble(symbol, SYMBOL_VOLUME_LIMIT));
}

// The money that one lot loses for each point, or 0 while that is unknown. Some brokers state a wrong
// SYMBOL_TRADE_TICK_VALUE. OrderCalcProfit rounds to cents, so it is asked about a large loss.
double BarsmithPointValue(const string symbol) {
    MqlTick tick;
    double point = SymbolInfoDouble(symbol, SYMBOL_POINT);
    double step = MathMax(SymbolInfoDouble(symbol, SYMBOL_TRADE_TICK_SIZE), point);
    double lots = SymbolInfoDouble(symbol, SYMBOL_VOLUME_MAX);
    if (point <= 0 || lots <= 0 || !SymbolInfoTick(symbol, tick) || tick.bid <= 0)
        return 0.0;
    double move = (MathFloor(tick.bid / 10 / step) + 1) * step;
    double profit = 0;
    if (!OrderCalcProfit(ORDER_TYPE_BUY, symbol, lots, tick.bid + move, tick.bid, profit))
        return 0.0;
    return MathMax(-profit / lots / move * point, 0.0);
}

bool BarsmithReadLimits(const string symbol, const double max_lots, double &limits[]) {
    ArrayResize(limits, 6);
    limits[0] = SymbolInfoDouble(symbol, SYMBOL_POINT);
    limits[1] = BarsmithPointValue(symbol);
    limits[2] = SymbolInfoDouble(symbol, SYMBOL_VOLUME_MIN);
    limits[3] = BarsmithMaxLots(symbol, max_lots);
    limits[4] = SymbolInfoDouble(symbol, SYMBOL_VOLUME_STEP);
    limits[5] = (double)SymbolInfoInteger(symbol, SYMBOL_TRADE_STOPS_LEVEL);
    return limits[1] > 0 && limits[2] > 0 && limits[4] > 0;
}

// The last `count` closed bars, the positions with this magic number, and the symbol's limits.
bool BarsmithReadInputs(const string symbol, const ENUM_TIMEFRAMES period, const int count, const long magic,
                        const double max_lots, BarsmithInputs &inputs, string &error) {
    inputs.symbol = symbol;
    inputs.timeframe = StringSubstr(EnumToString(period), 7);  // after "PERIOD_"
    BarsmithReadAccount(symbol, magic, inputs.account);
    error = "Waiting for the terminal to load " + IntegerToString(count) + " closed bars.";
    if (!BarsmithReadBars(symbol, period, count, inputs))
        return false;
    error = "Waiting for the terminal to load the symbol's specification.";
    return BarsmithReadLimits(symbol, max_lots, inputs.limits);
}

// False unless these are a model's six orders and one support score.
bool BarsmithTakeOutputs(const double &orders[], const double &support[], BarsmithDecision &decision) {
    if (ArraySize(orders) != 6 || ArraySize(support) != 1 || !MathIsValidNumber(support[0]))
        return false;
    for (int i = 0; i < 6; i++)
        if (!MathIsValidNumber(orders[i]) || orders[i] < 0)
            return false;
    for (int side = SIDE_BUY; side <= SIDE_SELL; side++) {
        decision.sides[side].lots = orders[3 * side];
        decision.sides[side].take_distance = orders[3 * side + 1];
        decision.sides[side].stop_distance = orders[3 * side + 2];
    }
    decision.support = support[0];
    return true;
}

#endif
