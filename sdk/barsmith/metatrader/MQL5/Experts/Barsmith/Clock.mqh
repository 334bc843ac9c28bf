// Times on other clocks. The Strategy Tester does not know its UTC offset, so Settings.mqh has tables.

#define SECONDS_A_DAY 86400

// A table is pairs: a time on the terminal's clock, and the seconds to add from then on.
long Shifted(const long &table[], const long time) {
    int low = 0;
    int high = ArraySize(table) / 2;
    while (high - low > 1) {
        int middle = (low + high) / 2;
        if (table[2 * middle] <= time)
            low = middle;
        else
            high = middle;
    }
    return time + table[2 * low + 1];
}

// A trading day begins at the rollover, 17:00 in New York.
long TradingDay(const long time) {
    return Shifted(TO_ROLLOVER_CLOCK, time) / SECONDS_A_DAY;
}

// Daily bars all open in the rollover, so they trade.
bool MustHold(const long bar) {
    long since_it_began = (Shifted(TO_ROLLOVER_CLOCK, bar) + ROLLOVER_BEFORE) % SECONDS_A_DAY;
    return since_it_began < ROLLOVER_BEFORE + ROLLOVER_AFTER && PeriodSeconds(MODEL_PERIOD) < SECONDS_A_DAY;
}

long Now() {
    return BarsmithNow();
}

bool Testing() {
    return MQLInfoInteger(MQL_TESTER) != 0;
}

bool ClockIsAsInstalled() {
    long apart = Shifted(TO_UTC, Now()) - (long)TimeGMT();
    return Testing() || (apart > -900 && apart < 900);
}

// When the bar got its first tick. A session may open long after its first bar's time.
long FirstTick(const long bar) {
    if (Testing())
        return Now();  // the tester delivers every bar's first tick, and its fastest mode has no minute bars
    datetime minutes[];
    if (Now() - bar < 60 || CopyTime(_Symbol, PERIOD_M1, (datetime)bar, (datetime)Now(), minutes) < 1)
        return bar;
    return (long)minutes[0];
}
